//! Tells, with no cluster, a chart that cannot be used as it is given from one that only refuses some clusters.

use std::{fs::File, io::Read, path::Path};

use flate2::read::GzDecoder;
use lazy_regex::regex;

use super::{Chart, OUTSIDE_KUBE_VERSION, error_of, run_without_cluster};
use crate::{input::Manifest, model::Fault};

const MINORS: std::ops::RangeInclusive<u16> = 16..=40;
const LARGEST_TEMPLATE: u64 = 5 << 20;
/// How far above a `fail` its condition is looked for.
const GUARD_LINES: usize = 3;

struct Template {
    path: String,
    text: String,
}

impl Chart {
    /// False for a library chart. A fault says why the chart cannot be used on any cluster.
    pub async fn is_installable(&self) -> Result<bool, Fault> {
        let Some(first) = self.render_error(&[]).await? else { return Ok(true) };
        if first.contains("library charts are not installable") {
            return Ok(false);
        }
        let templates = templates_of(&self.location());
        let mentions = |word| templates.iter().any(|template| template.text.contains(word));
        let is_by_version = |error: &String| error.contains(OUTSIDE_KUBE_VERSION);
        let is_in_templates =
            is_by_version(&first) || (first.contains("/templates/") && !first.starts_with("parse error"));
        let mut trials: Vec<Vec<String>> = Vec::new();
        if is_in_templates && mentions("APIVersions") {
            let asked = templates
                .iter()
                .flat_map(|one| regex!(r#"APIVersions\.Has\s+"([^"]+)""#).captures_iter(&one.text));
            trials.push(asked.map(|found| format!("--api-versions={}", &found[1])).collect());
        }
        if is_by_version(&first) || (is_in_templates && mentions("KubeVersion")) {
            trials.extend(MINORS.rev().map(|minor| vec![format!("--kube-version=1.{minor}.99")]));
        }
        if is_by_version(&first) {
            let numbers = first.split(|c: char| !c.is_ascii_digit() && c != '.');
            let named = numbers.filter(|word| word.starts_with("1."));
            trials.extend(named.map(|version| vec![format!("--kube-version={version}")]));
        }
        let mut shared_error = Some(first.clone()).filter(|error| !is_by_version(error));
        for flags in trials {
            match self.render_error(&flags).await? {
                Some(error) if is_by_version(&error) => {}
                Some(error) if *shared_error.get_or_insert_with(|| error.clone()) == error => {}
                _ => return Ok(true),
            }
        }
        let Some(error) = shared_error else {
            let requirement = first.split(" which is").next().unwrap_or(&first);
            return Err(Fault::exited(format!("no version of Kubernetes meets its kubeVersion: {requirement}")));
        };
        match is_in_templates && may_ask_cluster(&error, &templates) {
            true => Ok(true),
            false => Err(Fault::exited(format!("helm cannot render it: {error}"))),
        }
    }

    /// Whether a template chooses among a few outcomes, above all by Go's order of a map's keys.
    pub fn may_vary_by_chance(&self) -> bool {
        let chooses = regex!(r#"\{.*([^\w.$"]((keys|values)\s+[.$(]|randInt\b)|\|\s*(keys|values)\b)"#);
        let is_harmless = |line: &str| line.contains("sortAlpha") || regex!(r"\bfail\b").is_match(line);
        let templates = templates_of(&self.location());
        templates
            .iter()
            .flat_map(|template| template.text.lines())
            .any(|line| chooses.is_match(line) && !is_harmless(line))
    }

    /// What `helm template` gives with no cluster, hooks included.
    pub async fn objects(&self) -> Result<Vec<Manifest>, Fault> {
        let captured =
            run_without_cluster(&mut self.command("template", &self.namespace, &["--include-crds".to_owned()])).await?;
        if captured.status.is_some_and(|status| !status.success()) {
            return Err(Fault::exited(error_of(&self.errors(&captured.stderr))));
        }
        Ok(self.objects_in(Path::new(""), &String::from_utf8_lossy(&captured.stdout)))
    }

    /// What `helm template` says is wrong, with no cluster.
    pub async fn render_error(&self, flags: &[String]) -> Result<Option<String>, Fault> {
        let captured = run_without_cluster(&mut self.command("template", &self.namespace, flags)).await?;
        let has_failed = captured.status.is_some_and(|status| !status.success());
        Ok(has_failed.then(|| error_of(&self.errors(&captured.stderr))))
    }
}

/// Whether the refusal that helm words as `error` could depend on what the cluster holds or serves.
fn may_ask_cluster(error: &str, templates: &[Template]) -> bool {
    let asks = |text: &str| text.contains("lookup") || text.contains("APIVersions");
    let own_words = error.split_once("): ").map(|(_, words)| words.trim_start_matches("[ERROR]").trim());
    let opening: String = own_words.unwrap_or_default().chars().take(24).collect();
    let by_words = templates
        .iter()
        .filter(|_| !opening.is_empty())
        .find_map(|template| Some((template, template.text.lines().position(|line| line.contains(&opening))?)));
    let by_place = || {
        let found = regex!(r"/(templates/[^:\s]+):(\d+)").captures_iter(error).last()?;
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

/// The templates of a chart and of its subcharts, packed or not.
fn templates_of(chart: &Path) -> Vec<Template> {
    let mut templates = Vec::new();
    for entry in walkdir::WalkDir::new(chart).follow_links(true).into_iter().flatten() {
        if let Some(mut file) = File::open(entry.path()).ok().filter(|_| entry.file_type().is_file()) {
            add_templates(&mut templates, entry.path().to_string_lossy().into_owned(), &mut file, 0);
        }
    }
    templates
}

fn add_templates(templates: &mut Vec<Template>, path: String, file: &mut dyn Read, depth: usize) {
    if path.ends_with(".tgz") && depth < 4 {
        let mut archive = tar::Archive::new(GzDecoder::new(file));
        for mut entry in archive.entries().into_iter().flatten().map_while(Result::ok) {
            add_templates(templates, String::from_utf8_lossy(&entry.path_bytes()).into_owned(), &mut entry, depth + 1);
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
