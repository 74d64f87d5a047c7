//! Files of Kubernetes objects.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{Document, InputError, Located, data_files};
use crate::model::{Object, Place, Problem};

#[derive(Debug, Clone)]
pub struct Manifest {
    pub object: Object,
    pub place: Place,
}

/// What a path given to `check` is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Manifests,
    Kustomization,
    Chart,
}

impl Layout {
    const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

    /// Also gives the path to hand on: for a marker file, its directory.
    pub fn of(path: &Path) -> (Self, PathBuf) {
        for (layout, markers) in [(Self::Chart, &["Chart.yaml"][..]), (Self::Kustomization, &Self::KUSTOMIZATIONS)] {
            if markers.iter().any(|marker| path.join(marker).is_file()) {
                return (layout, path.to_owned());
            }
            if path.is_file() && markers.iter().any(|marker| path.ends_with(marker)) {
                return (layout, Path::new(".").join(path).with_file_name(""));
            }
        }
        let packed = path.is_file() && path.extension().is_some_and(|extension| extension == "tgz");
        (if packed { Self::Chart } else { Self::Manifests }, path.to_owned())
    }
}

impl Manifest {
    pub fn all_in(document: &Document) -> Result<Vec<Self>, Box<InputError>> {
        let file: Arc<str> = document.name().into();
        let objects = objects_in(document)?.into_iter();
        Ok(objects
            .map(|object| Self { place: Place { file: file.clone(), line: object.at.line }, object: object.value })
            .collect())
    }

    /// The objects of a file, of a directory at any depth, or for `-` of standard input. There must be some.
    pub fn read(path: &Path) -> Result<Arc<[Self]>, Box<InputError>> {
        let documents = if path == Path::new("-") {
            let bytes = Document::read_limited(std::io::stdin())
                .map_err(|cause| InputError::unreadable(Path::new("stdin"), &cause))?;
            vec![Document::from_bytes("stdin".into(), &bytes)?]
        } else if path.is_dir() {
            let files = data_files(path)?;
            if let Some(marker) = files.iter().find(|file| Layout::of(file).0 != Layout::Manifests) {
                let problem = Problem::new("this marks a chart or a kustomization, inside a directory of manifests");
                return Err(InputError::about(
                    marker.display(),
                    problem.hint("name its directory as an input of its own"),
                ));
            }
            files.iter().map(|file| Document::read(file)).collect::<Result<_, _>>()?
        } else {
            vec![Document::read(path)?]
        };
        Self::some_in(&documents, &path.display().to_string())
    }

    pub fn some_in(documents: &[Document], input: &str) -> Result<Arc<[Self]>, Box<InputError>> {
        let objects = documents.iter().map(Self::all_in).collect::<Result<Vec<_>, _>>()?.concat();
        if objects.is_empty() {
            let hint = "give .yaml, .yml or .json manifests, a kustomization or a chart";
            return Err(InputError::about(input, Problem::new("there are no Kubernetes objects here").hint(hint)));
        }
        Ok(objects.into())
    }
}

/// The objects of a file in order, with each `List` replaced by its items.
pub fn objects_in(document: &Document) -> Result<Vec<Located<Object>>, Box<InputError>> {
    into_objects(document, document.parse_all()?)
}

/// The same, for `values` that have been parsed from `document` already.
pub fn into_objects(document: &Document, values: Vec<Located<Value>>) -> Result<Vec<Located<Object>>, Box<InputError>> {
    let mut objects = Vec::new();
    for Located { value, at } in values {
        for item in unlist(value) {
            let object = Object::try_from(item).map_err(|cause| {
                document.error(at, Problem::new(cause.to_string()).hint("each document must be a Kubernetes object"))
            })?;
            objects.push(Located { value: object, at });
        }
    }
    Ok(objects)
}

fn unlist(mut value: Value) -> Vec<Value> {
    let is_list = value.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
    match value.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items).into_iter().flat_map(unlist).collect(),
        _ => vec![value],
    }
}
