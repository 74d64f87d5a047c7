//! Tells, with no cluster, a chart that cannot be used as it is given from one that only refuses some clusters.

use std::{fs::File, io::Read, path::Path, sync::LazyLock};

use flate2::read::GzDecoder;
use regex::Regex;

use super::{Chart, OUTSIDE_KUBE_VERSION, RENDER_LIMIT, error_of};
use crate::{
    host::{judge_tool, run_captured},
    model::Fault,
};

const MINORS: std::ops::RangeInclusive<u16> = 16..=40;
const LARGEST_TEMPLATE: u64 = 5 << 20;
/// How far above a `fail` its condition is looked for.
const GUARD_LINES: usize = 3;

static ASKED_API: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r#"APIVersions\.Has\s+"([^"]+)""#));
static PLACE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(r"/(templates/[^:\s]+):(\d+)"));

pub enum Usability {
    Usable,
    Library,
}

struct Template {
    path: String,
    text: String,
}

impl Chart {
    /// A fault says why it cannot be used.
    pub async fn check_usable(&self, namespace: &str) -> Result<Usability, Fault> {
        let Some(first) = self.refusal(namespace, &[]).await? else { return Ok(Usability::Usable) };
        if first.contains("library charts are not installable") {
            return Ok(Usability::Library);
        }
        let templates = templates_of(&self.path);
        let mentions = |word| templates.iter().any(|template| template.text.contains(word));
        let is_by_version = |said: &String| said.contains(OUTSIDE_KUBE_VERSION);
        let is_in_templates =
            is_by_version(&first) || (first.contains("/templates/") && !first.starts_with("parse error"));
        let mut trials: Vec<Vec<String>> = Vec::new();
        if is_in_templates && mentions("APIVersions") {
            let asked = ASKED_API
                .iter()
                .flat_map(|pattern| templates.iter().flat_map(|one| pattern.captures_iter(&one.text)));
            trials.push(asked.map(|found| format!("--api-versions={}", &found[1])).collect());
        }
        if is_by_version(&first) || (is_in_templates && mentions("KubeVersion")) {
            trials.extend(MINORS.rev().map(|minor| vec![format!("--kube-version=1.{minor}.99")]));
        }
        if is_by_version(&first) {
            let named = first
                .split(|c: char| !c.is_ascii_digit() && c != '.')
                .filter(|word| word.starts_with("1."));
            trials.extend(named.map(|version| vec![format!("--kube-version={version}")]));
        }
        let mut common = Some(first.clone()).filter(|said| !is_by_version(said));
        for flags in trials {
            match self.refusal(namespace, &flags).await? {
                Some(said) if is_by_version(&said) => {}
                Some(said) if *common.get_or_insert_with(|| said.clone()) == said => {}
                _ => return Ok(Usability::Usable),
            }
        }
        match common {
            Some(said) if !(is_in_templates && may_ask_cluster(&said, &templates)) => {
                Err(Fault::exited(format!("helm cannot render it: {said}")))
            }
            None => Err(Fault::exited(format!(
                "no version of Kubernetes meets its kubeVersion: {}",
                first.split(" which is").next().unwrap_or(&first)
            ))),
            Some(_) => Ok(Usability::Usable),
        }
    }

    /// Whether it is usable at first sight.
    pub async fn renders(&self, namespace: &str) -> bool {
        matches!(self.refusal(namespace, &[]).await, Ok(None))
    }

    async fn refusal(&self, namespace: &str, flags: &[String]) -> Result<Option<String>, Fault> {
        let mut helm = self.command("template", namespace, flags);
        let captured = run_captured(helm.env("KUBECONFIG", "/dev/null"), RENDER_LIMIT).await?;
        match captured.status.and_then(|status| status.code()) {
            Some(1) if captured.shortage.is_none() => Ok(Some(error_of(&self.errors(&captured.stderr)))),
            _ => judge_tool(&helm, &captured).map(|()| None),
        }
    }
}

/// Whether the refusal that helm words as `said` could depend on what the cluster holds or serves.
fn may_ask_cluster(said: &str, templates: &[Template]) -> bool {
    let asks = |text: &str| text.contains("lookup") || text.contains("APIVersions");
    let own_words = said.split_once("): ").map(|(_, words)| words.trim_start_matches("[ERROR]").trim());
    let opening: String = own_words.unwrap_or_default().chars().take(24).collect();
    let by_words = templates
        .iter()
        .filter(|_| !opening.is_empty())
        .find_map(|template| Some((template, template.text.lines().position(|line| line.contains(&opening))?)));
    let by_place = || {
        let found = PLACE.as_ref().ok()?.captures_iter(said).last()?;
        let template = templates.iter().find(|template| template.path.ends_with(&found[1]))?;
        Some((template, found[2].parse::<usize>().ok()?.checked_sub(1)?))
    };
    let guard = by_words.or_else(by_place).map(|(template, line)| {
        let first = line.saturating_sub(GUARD_LINES);
        template.text.lines().skip(first).take(line - first + 1).collect::<Vec<_>>().join("\n")
    });
    match guard {
        Some(guard) if asks(&guard) => true,
        Some(guard) if guard.contains(".Values") => false,
        _ => templates.iter().any(|template| template.text.contains("lookup ")),
    }
}

/// With those of its subcharts, packed or not.
fn templates_of(chart: &Path) -> Vec<Template> {
    let mut templates = Vec::new();
    for entry in walkdir::WalkDir::new(chart).follow_links(true).into_iter().flatten() {
        if let Some(mut file) = File::open(entry.path()).ok().filter(|_| entry.file_type().is_file()) {
            add(&mut templates, entry.path().to_string_lossy().into_owned(), &mut file, 0);
        }
    }
    templates
}

fn add(templates: &mut Vec<Template>, path: String, file: &mut dyn Read, depth: usize) {
    if path.ends_with(".tgz") && depth < 4 {
        let mut archive = tar::Archive::new(GzDecoder::new(file));
        for mut entry in archive.entries().into_iter().flatten().map_while(Result::ok) {
            add(templates, String::from_utf8_lossy(&entry.path_bytes()).into_owned(), &mut entry, depth + 1);
        }
    } else if path.contains("/templates/") {
        let mut text = String::new();
        if file.take(LARGEST_TEMPLATE).read_to_string(&mut text).is_ok() {
            templates.push(Template { path, text });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_the_clusters_unless_values_alone_guard_it() {
        let asks = |text: &str| {
            let other =
                Template { path: "c/templates/b.yaml".into(), text: r#"{{ lookup "v1" "Secret" "" "" }}"#.into() };
            let own = Template { path: "c/templates/a.yaml".into(), text: text.into() };
            may_ask_cluster("execution error at (c/templates/a.yaml:2:4): it is needed", &[other, own])
        };
        assert!(!asks("a:\n{{ required \"it is needed\" .Values.a }}"));
        assert!(!asks("{{ if not .Values.a }}\n{{ fail (printf \"%s\" $why) }}"));
        assert!(asks("{{ if not (lookup \"v1\" \"Secret\" .Values.a \"b\") }}\n{{ fail \"it is needed\" }}"));
        assert!(asks("{{ if not (include \"found\" .) }}\n{{ fail \"it is needed\" }}"));
    }
}
