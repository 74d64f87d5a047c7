//! The shipped table of node images.

use std::collections::BTreeMap;

use crate::{cluster::Image, model::Version};

const TABLE: &str = include_str!("images.txt");

/// A kind release: `KindRelease(31)` is 0.31.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindRelease(u16);

impl KindRelease {
    /// Parses `0.31.0`, or what `kind version` prints.
    pub fn find_in(text: &str) -> Option<Self> {
        let number = |word: &str| {
            let mut parts = word.trim_start_matches('v').split('.').map(str::parse::<u16>);
            let major = parts.next()?.ok()?;
            let minor = parts.next()?.ok()?;
            Some(Self(if major == 0 { minor } else { u16::MAX }))
        };
        text.split_whitespace().find_map(number)
    }

    /// The images that this release can run. For a version that it has no image of, an earlier release's is used.
    pub fn images(self, registry: Option<&Image>) -> BTreeMap<Version, Image> {
        let row = |line: &str| {
            let (release, tag) = line.split_once(' ')?;
            let image = Image::on_hub(registry, &format!("kindest/node:{tag}"));
            (Self::find_in(release)? <= self).then_some((image.tagged_version()?, image))
        };
        TABLE.lines().filter_map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_gets_its_own_build_of_a_version_and_nothing_newer() {
        let image = |kind, version: &str| {
            let images = KindRelease::find_in(kind).unwrap().images(None);
            images.get(&version.parse().unwrap()).map(Image::to_string)
        };
        let own = image("kind v0.23.0 go1.22.2 linux/amd64", "1.25.16").unwrap();
        assert!(own.starts_with("docker.io/kindest/node:v1.25.16@sha256:5da57dfc"), "{own}");
        assert!(image("0.31.0", "1.25.16").unwrap().contains("sha256:61103143"));
        assert_eq!(image("0.23.0", "1.31.0"), None);
    }

    #[test]
    fn every_row_is_pinned_by_a_whole_digest() {
        for row in TABLE.lines().filter(|line| !line.starts_with('#')) {
            assert_eq!(row.split_once("@sha256:").map(|(_, digest)| digest.len()), Some(64), "{row}");
        }
    }
}
