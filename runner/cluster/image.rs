use std::str::FromStr;

use derive_more::Display;
use serde::Serialize;

use crate::model::{Problem, ServerVersion, Version, from_text};

/// A reference to a container image, or a registry to put before one.
#[derive(Debug, Clone, PartialEq, Eq, Display, Serialize)]
pub struct Image(String);

impl Image {
    const PLACEHOLDER: &str = "{version}";

    /// `name` on Docker Hub, or on its mirror.
    pub fn on_hub(registry: Option<&Self>, name: &str) -> Self {
        Self(format!("{}/{name}", registry.map_or("docker.io", |registry| registry.0.trim_end_matches('/'))))
    }

    pub fn is_template(&self) -> bool {
        self.0.contains(Self::PLACEHOLDER)
    }

    pub fn for_version(&self, version: Version) -> Self {
        Self(self.0.replace(Self::PLACEHOLDER, &version.to_string()))
    }

    /// The repository, and the tag with any digest.
    pub fn split(&self) -> (&str, &str) {
        let start = self.0.rfind('/').map_or(0, |slash| slash + 1);
        match self.0[start..].find(':') {
            Some(colon) => (&self.0[..start + colon], &self.0[start + colon + 1..]),
            None => (&self.0, "latest"),
        }
    }

    /// The version that a tag such as `v1.30.3-k3s1` begins with.
    pub fn tagged_version(&self) -> Option<Version> {
        Some(self.split().1.split(['@', '_']).next()?.parse::<ServerVersion>().ok()?.release)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Image {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let bare = text.replace(Self::PLACEHOLDER, "0");
        let valid = bare.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bare.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c))
            && !bare.contains("://");
        valid.then(|| Self(text.to_owned())).ok_or_else(|| {
            Problem::new(format!("`{text}` is not an image or a registry"))
                .hint("write it as for `docker pull`, with no https://; `{version}` is the only placeholder")
        })
    }
}

from_text!(Image, {"type": "string"});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_port_and_a_digest_are_not_the_tag() {
        let image: Image = "mirror:5000/kindest/node:v1.30.3@sha256:ab".parse().unwrap();
        assert_eq!(image.split(), ("mirror:5000/kindest/node", "v1.30.3@sha256:ab"));
        assert_eq!(image.tagged_version(), Some(Version::new(30, 3)));
        assert_eq!("mirror:5000/node".parse::<Image>().unwrap().tagged_version(), None);
    }
}
