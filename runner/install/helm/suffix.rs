//! What a vendor's suffix does to a chart. To helm, 1.34.3-gke.1200 is a pre-release, which most ranges leave out.

use std::{collections::BTreeMap, fs, path::Path};

use itertools::Itertools;
use lazy_regex::bytes_regex;
use regex::bytes::Regex;
use serde_json::Value;
use walkdir::WalkDir;

use super::{HelmVerb, render::Rendered, run::HelmCommand};
use crate::{model::Fault, results::first_few, session::Session};

const ADVICE: &str = "a range matches such a version only if its bounds end in `-0`";

/// Each value of a rendering, by its object and its path there.
type Fields = BTreeMap<(String, String), Value>;

impl HelmCommand<'_> {
    /// How the chart would render otherwise without the suffix. `installed` is empty if it did not render with it.
    pub async fn suffix_effect(&self, session: &Session, installed: &Rendered) -> Result<Option<String>, Fault> {
        let suffix = session
            .testbed
            .options
            .profile
            .as_ref()
            .and_then(|profile| profile.version_suffix.as_deref());
        let Some(suffix) = suffix.filter(|_| {
            self.verb == HelmVerb::Install && may_mention(&self.chart.location(), bytes_regex!("ubeVersion"))
        }) else {
            return Ok(None);
        };
        let render = async |hidden| Ok::<_, Fault>(self.render(session, hidden).await?.ok().as_ref().map(fields));
        let Some(plain) = render(Some(suffix)).await? else { return Ok(None) };
        if !plain.is_empty() && plain == fields(installed) {
            return Ok(None);
        }
        let Some(suffixed) = render(None).await? else {
            return Ok(Some(format!("it renders without the suffix {suffix}: {ADVICE}")));
        };
        if plain == suffixed {
            return Ok(None);
        }
        let (plain_again, suffixed_again) = (render(Some(suffix)).await?, render(None).await?);
        let found =
            differences([&plain, &plain_again.unwrap_or_default()], [&suffixed, &suffixed_again.unwrap_or_default()]);
        let shown = first_few(found, "; ");
        Ok((!shown.is_empty()).then(|| format!("the suffix {suffix} changes what it renders ({ADVICE}): {shown}")))
    }
}

/// Spares most charts a rendering. A packed one is not looked into.
pub(super) fn may_mention(chart: &Path, pattern: &Regex) -> bool {
    let files = WalkDir::new(chart)
        .follow_links(true)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files.map(walkdir::DirEntry::into_path).any(|file| {
        let mentions = |text: Vec<u8>| pattern.is_match(&text);
        let extension = file.extension().unwrap_or_default();
        extension == "tgz" || (extension != "md" && fs::read(&file).is_ok_and(mentions))
    })
}

fn fields(Rendered { templates, hooks, .. }: &Rendered) -> Fields {
    fn add(all: &mut Fields, object: &str, path: &str, value: &Value) {
        match value {
            Value::Object(entries) if !entries.is_empty() => {
                entries.iter().for_each(|(key, inner)| add(all, object, &format!("{path}.{key}"), inner));
            }
            Value::Array(items) if !items.is_empty() => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, inner)| add(all, object, &format!("{path}[{index}]"), inner));
            }
            _ => drop(all.insert((object.to_owned(), path.trim_start_matches('.').to_owned()), value.clone())),
        }
    }
    let mut all = Fields::new();
    for object in templates.iter().chain(hooks).filter_map(|manifest| manifest.object().ok()) {
        add(&mut all, &object.to_string(), "", object.value());
    }
    all
}

/// Each side was rendered twice, and what differs between those two is random.
fn differences(plain: [&Fields; 2], suffixed: [&Fields; 2]) -> Vec<String> {
    let has = |fields: &Fields, object: &str| fields.keys().any(|(own, _)| own == object);
    let is_stable =
        |key: &&(String, String)| [plain, suffixed].iter().all(|[first, second]| first.get(key) == second.get(key));
    let keys = plain[0].keys().merge(suffixed[0].keys()).dedup().filter(is_stable);
    let describe = |key @ (object, path): &(String, String)| {
        let shown = |value: Option<&Value>| value.map_or_else(|| "absent".to_owned(), Value::to_string);
        let [without, with] = [plain[0], suffixed[0]].map(|fields| fields.get(key));
        match [shown(without), shown(with)] {
            _ if without == with => None,
            _ if !has(suffixed[0], object) => Some(format!("{object} is left out")),
            _ if !has(plain[0], object) => Some(format!("{object} is added")),
            [old, new] if object.starts_with("Secret ") || old.len().max(new.len()) > 80 => {
                Some(format!("{object}: {path} differs"))
            }
            [old, new] => Some(format!("{object}: {path} is {new}, not {old}")),
        }
    };
    keys.filter_map(describe).dedup().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_suffix_changes_is_named_and_no_secret_is_shown() {
        let of = |entries: &[(&str, &str, &str)]| -> Fields {
            entries
                .iter()
                .map(|(object, path, value)| (((*object).into(), (*path).into()), (*value).into()))
                .collect()
        };
        let rendering = |api, random, extra| {
            of(&[
                ("Ingress a", "apiVersion", api),
                ("Secret a", "data.a", random),
                ("Secret a", "data.b", api),
                (random, "kind", "Job"),
                (extra, "a", "a"),
                (extra, "b", "b"),
            ])
        };
        let plain = ["1", "2"].map(|random| rendering("v1", random, "Budget a"));
        let suffixed = ["3", "4"].map(|random| rendering("v1beta1", random, "Policy a"));
        let expected = [
            "Budget a is left out",
            r#"Ingress a: apiVersion is "v1beta1", not "v1""#,
            "Policy a is added",
            "Secret a: data.b differs",
        ];
        assert_eq!(differences(plain.each_ref(), suffixed.each_ref()), expected);
    }
}
