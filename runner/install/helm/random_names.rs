//! An object whose name a chart makes up still has one row, on every version and in every run.

use itertools::Itertools;
use lazy_regex::bytes_regex;

use super::{HelmVerb, suffix::may_mention};
use crate::{
    input::Manifest,
    install::{Content, Installation, Installer, Package},
    model::Fault,
    session::{NotPassed, RowResult},
};

impl Installer<'_> {
    /// Renders the chart again, and puts `*` for each part of a name that has then changed.
    pub async fn mask_random_names(&self, package: &Package, installation: &mut Installation) -> Result<(), Fault> {
        let (Content::Chart(chart), Some(first)) = (&package.content, installation.rows.first()) else { return Ok(()) };
        if !may_mention(&chart.location(), bytes_regex!(r"\{\{[^}]*\b(rand[A-Z]\w*|uuidv4|now)\b")) {
            return Ok(());
        }
        let Ok(again) = chart.render(self.session, &first.namespace, HelmVerb::Install, None).await? else {
            return Ok(());
        };
        let id = |manifest: &Manifest| Some((manifest.header.kind().to_owned(), manifest.header.name()?.to_owned()));
        let installed = installation.rows.iter().filter_map(|row| id(&row.manifest)).collect_vec();
        let (same, mut others): (Vec<_>, Vec<_>) = again
            .templates
            .iter()
            .chain(&again.hooks)
            .filter_map(id)
            .partition(|id| installed.contains(id));
        let mut masks = Vec::new();
        for row in &mut installation.rows {
            let Some((kind, name)) = id(&row.manifest).filter(|id| !same.contains(id)) else { continue };
            let twin = others
                .iter()
                .enumerate()
                .filter(|(_, other)| other.0 == kind)
                .filter_map(|(at, other)| Some((at, masked(&name, &other.1)?)));
            let Some((at, mask)) = twin.min_by_key(|(_, mask)| mask.matches('*').count()) else { continue };
            others.remove(at);
            row.result.name = row
                .result
                .name
                .strip_suffix(&name)
                .map_or(row.result.name.clone(), |start| format!("{start}{mask}"));
            masks.push((name, mask));
        }
        for RowResult { outcome, warnings, note, .. } in installation.rows.iter_mut().map(|row| &mut row.result) {
            let message = match outcome {
                Err(NotPassed::Failed(failure)) => Some(&mut failure.message),
                Err(NotPassed::Skipped(skip)) => Some(&mut skip.reason),
                _ => None,
            };
            for text in message.into_iter().chain(warnings).chain(note) {
                masks.iter().for_each(|(name, mask)| *text = text.replace(name, mask));
            }
        }
        Ok(())
    }
}

/// Whole parts are masked, since two random ones may begin alike.
fn masked(name: &str, other: &str) -> Option<String> {
    let parts = name
        .split('-')
        .zip_longest(other.split('-'))
        .map(|pair| pair.both().map(|(a, b)| if a == b { a } else { "*" }));
    Some(parts.collect::<Option<Vec<_>>>()?.join("-"))
}
