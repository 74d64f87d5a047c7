//! The shipped table of k3s images.

use std::collections::BTreeMap;

use crate::{cluster::Image, model::Version};

/// A release `v1.30.14+k3s2` has the tag `v1.30.14-k3s2`.
const TAGS: [&str; 21] = [
    "v1.17.15-k3s1",
    "v1.18.20-k3s1",
    "v1.19.16-k3s1",
    "v1.20.15-k3s1",
    "v1.21.14-k3s1",
    "v1.22.17-k3s1",
    "v1.23.17-k3s1",
    "v1.24.17-k3s1",
    "v1.25.16-k3s4",
    "v1.26.15-k3s1",
    "v1.27.16-k3s1",
    "v1.28.14-k3s1",
    "v1.29.9-k3s1",
    "v1.30.14-k3s2",
    "v1.31.14-k3s1",
    "v1.32.13-k3s1",
    "v1.33.5-k3s1",
    "v1.34.9-k3s1",
    "v1.35.6-k3s1",
    "v1.36.2-k3s1",
    "v1.37.2-k3s1",
];

pub fn table(registry: Option<&Image>) -> BTreeMap<Version, Image> {
    let images = TAGS.iter().map(|tag| Image::on_hub(registry, &format!("rancher/k3s:{tag}")));
    images.filter_map(|image| Some((image.tagged_version()?, image))).collect()
}

/// A guess at the image of a version that the table lacks. Most patch releases have a `k3s1` build.
pub fn first_build(registry: Option<&Image>, version: Version) -> Image {
    Image::on_hub(registry, &format!("rancher/k3s:v{version}-k3s1"))
}
