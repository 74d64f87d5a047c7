//! Files of Kubernetes objects.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CHART_FILE, Document, FileSelection, InputError, LenientParse, Located, data_files_where, packed::Packed};
use crate::model::{NotAnObject, Object, Place, Problem};

/// More values than fit in the 3 MiB that an apiserver takes. In a `Value` tree each needs up to 300 bytes.
const MAX_UNPACKED_VALUES: usize = 2 << 20;

/// An object from a file. It is kept as JSON text, and parsed into a tree only while it is in use.
#[derive(Debug, Clone)]
pub struct Manifest {
    /// Only the object's `apiVersion`, `kind`, name and namespace.
    pub header: Arc<Object>,
    pub json: Bytes,
    pub place: Place,
    /// A warning about the YAML, such as a duplicate key.
    pub warning: Option<Arc<str>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the object is larger than any apiserver takes")]
pub struct TooLarge;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Names>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct List {
    items: Vec<Packed>,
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

    /// Also gives the path to use: for a marker file such as `Chart.yaml`, its directory.
    pub fn of(path: &Path) -> (Self, PathBuf) {
        for (layout, markers) in [(Self::Chart, &[CHART_FILE][..]), (Self::Kustomization, &Self::KUSTOMIZATIONS)] {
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
    /// The objects of a file in order, with each `List` replaced by its items.
    pub fn all_in(document: &Document) -> Result<Vec<Self>, Box<InputError>> {
        let located = Self::located(document, document.pack_all()?)?;
        Ok(located.into_iter().map(|manifest| manifest.value).collect())
    }

    /// Like [`Self::all_in`], but of two equal keys the last one wins.
    pub fn all_in_leniently(document: &Document) -> Result<LenientParse<Located<Self>>, Box<InputError>> {
        let LenientParse { documents, first_duplicate } = document.pack_all_leniently()?;
        Ok(LenientParse { documents: Self::located(document, documents)?, first_duplicate })
    }

    /// The objects as kubectl and helm read them: of two equal keys the last one wins, and the object gets a warning.
    pub fn all_as_applied(document: &Document) -> Result<Vec<Self>, Box<InputError>> {
        let LenientParse { documents, mut first_duplicate } = Self::all_in_leniently(document)?;
        let has_duplicates = first_duplicate.is_some();
        let resolve = |Located { value: written, .. }: Located<Self>| {
            // The text still has both keys, and a tree has one.
            let tree = has_duplicates.then(|| written.object().ok()).flatten();
            let resolved = tree.map(|object| Self::of(&object, written.place.clone()));
            let Some(resolved) = resolved.filter(|resolved| resolved.json.len() < written.json.len()) else {
                return written;
            };
            let error = first_duplicate.take();
            let what = error.map_or_else(|| format!("{}: a duplicate key", written.place), |error| error.message);
            Self { warning: Some(format!("{what}; the last one wins").into()), ..resolved }
        };
        Ok(documents.into_iter().map(resolve).collect())
    }

    fn located(document: &Document, parts: Vec<Located<Packed>>) -> Result<Vec<Located<Self>>, Box<InputError>> {
        let file: Arc<str> = document.name().into();
        let mut located = Vec::new();
        for Located { value: Packed(json), at } in parts {
            let mut manifests = Vec::new();
            Self::add(&mut manifests, json, &Place { file: file.clone(), line: at.line }).map_err(|cause| {
                document.error(at, Problem::new(cause.to_string()).hint("each document must be a Kubernetes object"))
            })?;
            located.extend(manifests.into_iter().map(|value| Located { value, at }));
        }
        Ok(located)
    }

    pub fn of(object: &Object, place: Place) -> Self {
        let json = object.value().to_string().into_boxed_str().into_boxed_bytes().into();
        Self { header: Arc::new(object.header()), json, place, warning: None }
    }

    pub fn object(&self) -> Result<Object, TooLarge> {
        unpack(&self.json).and_then(|value| value.try_into().ok()).ok_or(TooLarge)
    }

    fn add(manifests: &mut Vec<Self>, json: Bytes, place: &Place) -> Result<(), NotAnObject> {
        let header = serde_json::from_slice::<Header>(&json).ok().filter(|_| json.starts_with(b"{"));
        let kind = header.as_ref().and_then(|header| header.kind.as_deref());
        let is_list = kind.is_some_and(|kind| kind.ends_with("List"));
        if is_list && let Ok(List { items }) = serde_json::from_slice(&json) {
            drop(json);
            return items.into_iter().try_for_each(|Packed(item)| Self::add(manifests, item, place));
        }
        let Some(header) = header else {
            // Parsing it in full shows what is wrong with the object, if anything is.
            for item in flatten_lists(unpack(&json).ok_or(NotAnObject::NotAMapping)?) {
                manifests.push(Self::of(&item.try_into()?, place.clone()));
            }
            return Ok(());
        };
        let header = Arc::new(json!(header).try_into()?);
        manifests.push(Self { header, json, place: place.clone(), warning: None });
        Ok(())
    }

    /// The objects of a file, of a directory at any depth, or for `-` of standard input. There must be some.
    pub fn read(path: &Path, selection: FileSelection<'_>) -> Result<Arc<[Self]>, Box<InputError>> {
        let manifests = if path == Path::new("-") {
            let bytes = Document::read_limited(std::io::stdin())
                .map_err(|cause| InputError::unreadable(Path::new("stdin"), &cause))?;
            Self::all_as_applied(&Document::from_bytes("stdin".into(), &bytes)?)?
        } else if path.is_dir() {
            Self::read_dir(path, selection)?
        } else {
            Self::all_as_applied(&Document::read(path)?)?
        };
        Self::at_least_one(manifests, &path.display().to_string())
    }

    fn read_dir(dir: &Path, selection: FileSelection<'_>) -> Result<Vec<Self>, Box<InputError>> {
        let files = data_files_where(dir, selection.below(dir))?;
        if let Some(marker) = files.iter().find(|file| Layout::of(file).0 != Layout::Manifests) {
            let problem = Problem::new("this marks a chart or a kustomization, inside a directory of manifests");
            let hint = "name its directory as an input of its own, or leave that out with --exclude";
            return Err(InputError::about(marker.display(), problem.hint(hint)));
        }
        if let Some(file) = files.iter().find(|file| is_misspelt_chart_file(file)) {
            let problem = Problem::new(format!("helm finds a chart only by a file named exactly {CHART_FILE}"));
            return Err(InputError::about(file.display(), problem.hint("rename this file")));
        }
        let mut manifests = Vec::new();
        for file in files {
            let document = Document::read(&file)?;
            match Self::all_as_applied(&document) {
                Ok(found) => manifests.extend(found),
                Err(_) if selection.own.contains(&document) => {}
                Err(mut error) => {
                    let name = file.strip_prefix(dir).unwrap_or(&file).to_string_lossy();
                    let remedy = format!("to leave the file out, pass --exclude {}", shell_words::quote(&name));
                    error.hint = Some(error.hint.map_or_else(|| remedy.clone(), |hint| format!("{hint}; {remedy}")));
                    return Err(error);
                }
            }
        }
        Ok(manifests)
    }

    pub fn at_least_one(manifests: Vec<Self>, input: &str) -> Result<Arc<[Self]>, Box<InputError>> {
        if manifests.is_empty() {
            let hint = "give .yaml, .yml or .json manifests, a kustomization or a chart";
            return Err(InputError::about(input, Problem::new("there are no Kubernetes objects here").hint(hint)));
        }
        Ok(manifests.into())
    }
}

/// Such as `chart.yaml` or `Chart.yml`, unless that is a manifest.
fn is_misspelt_chart_file(file: &Path) -> bool {
    file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("chart"))
        && Document::read(file).is_ok_and(|document| {
            let has_key = |key| document.text().contains(key);
            has_key("name") && has_key("version") && Manifest::all_as_applied(&document).is_err()
        })
}

fn unpack(json: &[u8]) -> Option<Value> {
    let max_values = memchr::memchr3_iter(b',', b'[', b'{', json).count();
    (max_values <= MAX_UNPACKED_VALUES).then(|| serde_json::from_slice(json).ok())?
}

fn flatten_lists(mut value: Value) -> Vec<Value> {
    let is_list = value.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
    match value.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items).into_iter().flat_map(flatten_lists).collect(),
        _ => vec![value],
    }
}
