//! Chooses an image for a version, from a shipped table or the user's override.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    cluster::Image,
    model::{Minor, Problem, Selector, Version, VersionSpec},
};

pub struct ImageCatalog<'a> {
    /// The provider's key in matrix.yaml.
    pub key: &'static str,
    pub table: BTreeMap<Version, Image>,
    pub own: Option<&'a Image>,
    /// Guesses the image of an exact version that the table lacks.
    pub guess: &'a dyn Fn(Version) -> Option<Image>,
}

impl ImageCatalog<'_> {
    pub fn select(&self, selector: &Selector) -> Result<Vec<(Version, Image)>, Problem> {
        let versions = match (selector, self.own) {
            (Selector::Named(VersionSpec::Exact(version)), _) => vec![*version],
            (_, Some(image)) if !image.is_template() => vec![self.version_of(image, selector)?],
            _ => {
                let newest = self.table.keys().last().map_or(Minor::OLDEST, |version| version.minor);
                let fitting = self.table.keys().filter(|version| selector.contains(**version, newest));
                let newest_patches: BTreeMap<_, _> = fitting.map(|version| (version.minor, *version)).collect();
                newest_patches.into_values().collect()
            }
        };
        let image = |version| match self.own {
            Some(image) => Some((version, image.for_version(version))),
            None => Some((version, self.table.get(&version).cloned().or_else(|| (self.guess)(version))?)),
        };
        let images: Option<Vec<_>> = versions.into_iter().map(image).collect();
        images.filter(|images| !images.is_empty()).ok_or_else(|| self.missing(selector))
    }

    fn version_of(&self, image: &Image, selector: &Selector) -> Result<Version, Problem> {
        let version = image.tagged_version().filter(|version| selector.contains(*version, version.minor));
        version.ok_or_else(|| {
            Problem::new(format!("the tag of {image} does not name a version in `{selector}`"))
                .hint(format!("give the exact version, or put `{{version}}` into `{}.image`", self.key))
        })
    }

    fn missing(&self, selector: &Selector) -> Problem {
        let same_minor =
            |version: &&Version| matches!(selector, Selector::Named(spec) if spec.minor() == Some(version.minor));
        let mut known = self.table.keys().filter(same_minor).join(", ");
        if known.is_empty() {
            known = self.table.keys().map(|version| version.minor).dedup().join(", ");
        }
        let key = self.key;
        Problem::new(format!("no {key} image is known for {selector}")).hint(format!(
            "there are images for {known}; for another, name the exact version and set `{key}.image` in matrix.yaml"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::VersionSelection;

    fn select(own: Option<&str>, selection: &str) -> Result<Vec<String>, String> {
        let own = own.map(|image| image.parse().unwrap());
        let table =
            ["1.29.4", "1.30.0", "1.30.8"].map(|text| (text.parse().unwrap(), format!("t:{text}").parse().unwrap()));
        let catalog = ImageCatalog { key: "kind", table: table.into(), own: own.as_ref(), guess: &|_| None };
        let selection: VersionSelection = selection.parse().unwrap();
        let selected = catalog.select(&selection.0[0]).map_err(|problem| problem.to_string())?;
        Ok(selected.iter().map(|(version, image)| format!("{version} {image}")).collect())
    }

    #[test]
    fn the_table_gives_the_newest_patch_and_names_what_it_has() {
        assert_eq!(select(None, "all").unwrap(), ["1.29.4 t:1.29.4", "1.30.8 t:1.30.8"]);
        assert_eq!(select(None, "latest").unwrap(), ["1.30.8 t:1.30.8"]);
        assert!(select(None, "1.30.3").unwrap_err().contains("images for 1.30.0, 1.30.8;"));
        assert!(select(None, "1.20").unwrap_err().contains("images for 1.29, 1.30;"));
    }

    #[test]
    fn an_own_image_is_a_template_or_names_its_version() {
        assert_eq!(select(Some("n:v{version}"), "1.30").unwrap(), ["1.30.8 n:v1.30.8"]);
        assert_eq!(select(Some("n:v{version}"), "1.20.1").unwrap(), ["1.20.1 n:v1.20.1"]);
        assert_eq!(select(Some("n:v1.30.3-mine"), "1.30").unwrap(), ["1.30.3 n:v1.30.3-mine"]);
        assert!(select(Some("n:v1.30.3"), "1.29").is_err() && select(Some("n:latest"), "1.30").is_err());
    }
}
