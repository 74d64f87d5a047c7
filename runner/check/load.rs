//! The inputs of `check`, from the command line and the matrix file. One that cannot be used does not stop the others.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use regex::Regex;

use super::{
    CheckEntry, CheckFlags,
    expand::{STDIN, Variant, name_of, variants_of},
    previous::Previous,
    suites::{LIFECYCLE, SuiteBuilder, UPGRADE},
};
use crate::{
    binaries::HelmChoice,
    input::{Abort, InputError},
    install::PackageLoader,
    model::Problem,
    suite::{Rows, Suite, Test},
};

#[derive(Clone)]
pub struct CheckInput {
    /// If empty, the matrix file's `checks` are used.
    pub paths: Vec<String>,
    pub flags: CheckFlags,
    /// Selects inputs by name.
    pub filter: Option<Regex>,
}

#[derive(Default)]
pub struct Checks {
    pub suites: Vec<Suite>,
    pub warnings: Vec<String>,
    /// Why some inputs cannot be used. Each has a suite that is skipped.
    pub unusable: Vec<Arc<InputError>>,
}

impl CheckInput {
    /// `listed` and `helm` are from the matrix file.
    pub async fn load(
        &self,
        listed: Vec<CheckEntry>,
        helm: Option<HelmChoice>,
        loader: &mut PackageLoader<'_, '_>,
    ) -> Result<Checks, Abort> {
        let mut builder = SuiteBuilder::new(loader);
        let mut names = BTreeSet::new();
        let mut has_chart = false;
        let mut expanded = Vec::new();
        for entry in self.entries(listed)? {
            let entry = CheckEntry { helm: entry.helm.clone().or(helm.clone()), ..entry };
            let mut found = variants_of(&entry, &builder.loader.own, &mut builder.checks.warnings);
            if let Ok(variants) = &mut found {
                has_chart |= variants.iter().any(Variant::may_be_chart);
                variants.retain(|one| self.filter.as_ref().is_none_or(|filter| filter.is_match(&one.name)));
                if let Some(twin) = variants.iter().find(|one| self.paths.is_empty() && names.contains(&one.name)) {
                    let problem = Problem::new(format!("two of `checks` are named `{}`", twin.name));
                    return Err(problem.hint("give one a `name`").into());
                }
                variants.retain(|one| names.insert(one.name.clone()));
            }
            expanded.push((entry, found));
        }
        let all = expanded.iter().flat_map(|(_, variants)| variants).flatten();
        let sources = all.map(|variant| (variant.source(&variant.entry.path), variant.entry.helm.clone()));
        builder.loader.try_charts(sources.collect()).await?;
        for (entry, variants) in expanded {
            match builder.add_entry(&entry, variants).await {
                Err(Abort::Input(error)) => builder.add_unusable(name_of(&entry), error),
                other => other?,
            }
        }
        if !has_chart && !self.flags.value_words().is_empty() {
            let problem = Problem::new("--values and --set are for charts, and no PATH is one");
            return Err(problem.hint("a chart has a Chart.yaml").into());
        }
        for flag in self.flags.chart_words().into_iter().filter(|_| !has_chart) {
            builder.warn(format!("{flag} has no effect: no input is a chart"));
        }
        Ok(builder.checks)
    }

    fn entries(&self, listed: Vec<CheckEntry>) -> Result<Vec<CheckEntry>, Problem> {
        let entries = match self.paths.is_empty() {
            true => listed,
            false => self.paths.iter().map(|path| PathBuf::from(path).into()).collect(),
        };
        if entries.is_empty() {
            return Err(Problem::new("there is nothing to check").hint("give a PATH, or list `checks` in matrix.yaml"));
        }
        if entries.len() > 1 && matches!(self.flags.from, Some(Previous::Path(_))) {
            let hint = "give one input or a directory of charts, use git:REF, or set `from` for each of `checks`";
            return Err(Problem::new("--from names one path, and there are several inputs").hint(hint));
        }
        let entries: Vec<_> = entries.into_iter().map(|entry| self.flags.applied_to(entry)).collect();
        if entries.iter().any(|entry| entry.from.is_some() && entry.from_last_tag) {
            return Err(Problem::new("one of `checks` has both `from` and `fromLastTag`").hint("remove one"));
        }
        match entries
            .iter()
            .any(|entry| entry.from.is_none() && !entry.from_last_tag && !entry.stored.0.is_empty())
        {
            true => Err(Problem::new("--stored is for an upgrade").hint("add --from OLD")),
            false => Ok(entries),
        }
    }

    /// The subcommand and the flags that apply to every input.
    pub fn command_line(&self) -> Vec<String> {
        [vec!["check".to_owned()], self.flags.general_words()].concat()
    }

    /// The words that select one input.
    pub fn selecting(&self, suite: &Suite, test: &Test) -> Vec<String> {
        let mut words = Vec::from_iter(test.scenario.map(|scenario| format!("--lifecycle={scenario}")));
        if suite.helm.is_some() {
            words.extend([self.flags.value_words(), self.flags.chart_words()].concat());
        }
        let suffix = match suite.rows {
            Rows::UpgradedObjects => UPGRADE,
            Rows::Scenarios => LIFECYCLE,
            _ => "",
        };
        let name = suite.name.strip_suffix(suffix).unwrap_or(&suite.name);
        let path = if name == STDIN { "-" } else { name };
        let is_named = self.paths.iter().any(|own| own == path);
        if !is_named || (self.flags.each_values.is_some() && suite.helm.is_some()) {
            words.push(format!("--filter=^{}$", regex::escape(name).replace(r"\-", "-")));
        }
        let contains_suite = |own: &&String| suite.files.iter().any(|file| file.starts_with(own));
        words.extend(if is_named { Some(path.to_owned()) } else { self.paths.iter().find(contains_suite).cloned() });
        words
    }

    /// The input with secret values hidden, for a report.
    pub fn without_values(&self) -> Self {
        Self { flags: self.flags.without_values(), ..self.clone() }
    }
}
