//! The objects of a release, as helm has stored them.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;

use super::{Chart, render::Rendered};
use crate::{
    api::Response,
    input::{Document, Manifest},
    model::{Fault, FaultContext},
};

const SOURCE: &str = "---\n# Source: ";
const READ: &str = "read the release that helm stored";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Release {
    manifest: String,
    hooks: Vec<Hook>,
}

#[derive(Deserialize)]
struct Hook {
    path: String,
    manifest: String,
}

impl Chart {
    /// The objects in helm's order. A release has nothing of `crds/`.
    pub(super) fn objects_of_release(&self, secret: &Response) -> Result<Rendered, Fault> {
        let Secret { data, .. } = secret.decode(READ)?;
        let encoded = data.unwrap_or_default().remove("release").unwrap_or_default();
        let packed = STANDARD.decode(encoded.0).doing(READ)?;
        let Release { manifest, hooks } =
            serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(&packed[..]))).doing(READ)?;
        let manifest = format!("\n{manifest}");
        let separator = format!("\n{SOURCE}");
        let templates = manifest.split(&separator).filter_map(|part| part.split_once('\n'));
        let objects = |(source, text): (&str, &str)| self.objects_in(Path::new(source), &format!("{SOURCE}\n{text}\n"));
        Ok(Rendered {
            crds: Vec::new(),
            templates: templates.flat_map(objects).collect(),
            hooks: hooks.iter().flat_map(|hook| objects((&hook.path, &hook.manifest))).collect(),
        })
    }

    /// `source` begins with the chart's name. Text that helm accepts and we cannot parse gets no row.
    pub(super) fn objects_in(&self, source: &Path, text: &str) -> Vec<Manifest> {
        let template: PathBuf = source.iter().skip(1).collect();
        let name = format!("{} as rendered", self.path.join(template).display());
        Manifest::all_as_applied(&Document::new(name, text)).unwrap_or_default()
    }
}
