//! Turns the inputs of `check` into suites. One that cannot be used does not stop the others.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use regex::Regex;

use super::{
    Check, CheckEntry, CheckFlags, OWN_ROW, Origin,
    expand::{STDIN, Variant, name_of, runs_of},
    previous::{Checkouts, Previous},
};
use crate::{
    binaries::HelmChoice,
    input::{Abort, InputError, Layout},
    install::{DEFAULT_TIMEOUT, Loaded, Loader, Options, Package, Source},
    judge::{RowMarks, Rule, Skip},
    model::{PathOr, Problem, Requirement},
    suite::{Rows, Steps, Suite, Test},
};

/// After the name of an input, for its upgrade from an earlier release.
const UPGRADE: &str = " (upgrade)";
/// How helm words a `required`, a `fail`, and a value that does not fit the schema.
const NEEDS_VALUES: [&str; 2] = ["execution error", "specifications of the schema"];

#[derive(Clone)]
pub struct CheckInput {
    /// With none, the matrix file's `checks`.
    pub paths: Vec<String>,
    pub flags: CheckFlags,
    /// For the names of inputs.
    pub filter: Option<Regex>,
}

#[derive(Default)]
pub struct Checks {
    pub suites: Vec<Suite>,
    pub warnings: Vec<String>,
    /// Why some inputs cannot be used. Each has a suite that is skipped.
    pub unusable: Vec<Arc<InputError>>,
}

struct Builder<'a, 'b, 'store> {
    loader: &'a mut Loader<'b, 'store>,
    checkouts: Checkouts,
    checks: Checks,
}

impl CheckInput {
    /// `listed` and `helm` are from the matrix file.
    pub async fn load(
        &self,
        listed: Vec<CheckEntry>,
        helm: Option<HelmChoice>,
        loader: &mut Loader<'_, '_>,
    ) -> Result<Checks, Abort> {
        let mut builder = Builder { loader, checkouts: Checkouts::default(), checks: Checks::default() };
        let mut names = BTreeSet::new();
        let mut has_chart = false;
        let mut expanded = Vec::new();
        for entry in self.entries(listed)? {
            let entry = CheckEntry { helm: entry.helm.clone().or(helm.clone()), ..entry };
            let mut runs = match runs_of(&entry, builder.loader, &mut builder.checks.warnings) {
                Ok(runs) => runs,
                Err(error) => {
                    expanded.push((entry, Err(error)));
                    continue;
                }
            };
            has_chart |= runs.iter().any(|run| {
                Layout::of(&run.entry.path).0 == Layout::Chart || !run.entry.path.exists() && run.name != STDIN
            });
            runs.retain(|run| self.filter.as_ref().is_none_or(|filter| filter.is_match(&run.name)));
            if let Some(Variant { name, .. }) =
                runs.iter().find(|run| self.paths.is_empty() && names.contains(&run.name))
            {
                return Err(Problem::new(format!("two of `checks` are named `{name}`"))
                    .hint("give one a `name`")
                    .into());
            }
            runs.retain(|run| names.insert(run.name.clone()));
            expanded.push((entry, Ok(runs)));
        }
        let all = expanded.iter().flat_map(|(_, runs)| runs).flatten();
        let sources = all.map(|run| (run.source(&run.entry.path), run.entry.helm.clone()));
        builder.loader.try_charts(sources.collect()).await?;
        for (entry, runs) in expanded {
            match runs {
                Ok(runs) => builder.add_all(&entry, runs).await?,
                Err(error) => builder.refuse(name_of(&entry), error),
            }
        }
        if !has_chart && !self.flags.value_words().is_empty() {
            let problem = Problem::new("--values and --set are for charts, and no PATH is one");
            return Err(problem.hint("a chart has a Chart.yaml").into());
        }
        let unused = self.flags.chart_words().into_iter().filter(|_| !has_chart);
        builder
            .checks
            .warnings
            .extend(unused.map(|flag| format!("{flag} has no effect: no input is a chart")));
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
        let entries: Vec<_> = entries.into_iter().map(|entry| self.flags.over(entry)).collect();
        match entries.iter().any(|entry| entry.from.is_none() && !entry.stored.0.is_empty()) {
            true => Err(Problem::new("--stored is for an upgrade").hint("add --from OLD")),
            false => Ok(entries),
        }
    }

    /// The subcommand and the flags that apply to every input.
    pub fn command_line(&self) -> Vec<String> {
        [vec!["check".to_owned()], self.flags.general_words()].concat()
    }

    /// The words that select one input.
    pub fn selecting(&self, suite: &Suite) -> Vec<String> {
        let mut words = Vec::new();
        if suite.helm.is_some() {
            words.extend([self.flags.value_words(), self.flags.chart_words()].concat());
        }
        let name = suite
            .name
            .strip_suffix(UPGRADE)
            .filter(|_| suite.rows == Rows::UpgradedObjects)
            .unwrap_or(&suite.name);
        let path = if name == STDIN { "-" } else { name };
        let is_named = self.paths.iter().any(|own| own == path);
        if !is_named || (self.flags.each_values && suite.helm.is_some()) {
            words.push(format!("--filter=^{}$", regex::escape(name).replace(r"\-", "-")));
        }
        let holds_it = |own: &&String| suite.files.iter().any(|file| file.starts_with(own));
        words.extend(if is_named { Some(path.to_owned()) } else { self.paths.iter().find(holds_it).cloned() });
        words
    }

    /// As a report may show it.
    pub fn without_values(&self) -> Self {
        Self { flags: self.flags.without_values(), ..self.clone() }
    }
}

impl Builder<'_, '_, '_> {
    async fn add_all(&mut self, entry: &CheckEntry, runs: Vec<Variant>) -> Result<(), Abort> {
        if runs.is_empty() {
            return Ok(());
        }
        let companions = match self.companions(entry).await {
            Ok(companions) => companions,
            Err(Abort::Input(error)) => {
                self.refuse(name_of(entry), error);
                return Ok(());
            }
            Err(fault) => return Err(fault),
        };
        for run in runs {
            match self.check(&run, &companions).await {
                Ok(Some(check)) if check.has_twin => {
                    self.add(&run, Check { from: None, stored: Vec::new(), ..check.clone() });
                    self.add(&run, check);
                }
                Ok(Some(check)) => self.add(&run, check),
                Ok(None) => self.skip(run.name, "a library chart cannot be installed".into()),
                // As under chart-testing, a chart with CI values need not work with its own.
                Err(Abort::Input(error))
                    if run.has_variants && NEEDS_VALUES.iter().any(|sign| error.message.contains(sign)) =>
                {
                    self.skip(run.name, format!("it needs values: {error}"))
                }
                Err(Abort::Input(error)) => self.refuse(run.name, error),
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// What `with` and `stored` name.
    async fn companions(&mut self, entry: &CheckEntry) -> Result<[Vec<Package>; 2], Abort> {
        let with = entry.with.0.iter().map(|PathOr(source)| source.clone()).collect();
        let stored = entry.stored.0.iter().cloned().map(Source::from).collect::<Vec<_>>();
        let mut lists = [Vec::new(), Vec::new()];
        for (sources, list) in [with, stored].into_iter().zip(&mut lists) {
            for mut source in sources {
                source.namespace = source.namespace.or(entry.namespace.clone());
                source.exclude.0.extend(entry.exclude.0.clone());
                list.extend(self.loader.load_all(&source, entry.helm.as_ref()).await?);
            }
        }
        Ok(lists)
    }

    /// `None` for a library chart.
    async fn check(&mut self, run: &Variant, [with, stored]: &[Vec<Package>; 2]) -> Result<Option<Check>, Abort> {
        let entry = &run.entry;
        let Loaded::Package(package) = self.package(run, &entry.path).await? else { return Ok(None) };
        if entry.server_side && package.helm_version().is_some_and(|version| version.major < 4) {
            self.checks
                .warnings
                .push(format!("{}: --server-side has no effect with helm 3", run.name));
        }
        // A repository's chart of CRDs is a prerequisite of the others, but needs only those before it.
        let is_itself =
            |one: &Package| one.path.canonicalize().is_ok_and(|real| Some(real) == entry.path.canonicalize().ok());
        let timeout = entry.wait_timeout.unwrap_or(DEFAULT_TIMEOUT);
        let from = self.origin(run, &package).await?;
        Ok(Some(Check {
            has_twin: from.is_some(),
            has_variants: run.has_variants,
            assumed: entry.assume_present.0.clone(),
            from,
            package,
            with: with.iter().take_while(|one| !is_itself(one)).cloned().collect(),
            stored: stored.clone(),
            options: Options { server_side: entry.server_side, wait: entry.wait, timeout },
            strict: entry.strict,
            declared: entry.declared,
        }))
    }

    async fn package(&mut self, run: &Variant, path: &Path) -> Result<Loaded, Abort> {
        self.loader.load(&run.source(path), run.entry.helm.as_ref()).await
    }

    async fn origin(&mut self, run: &Variant, new: &Package) -> Result<Option<Origin>, Abort> {
        let (path, checkout) = match &run.entry.from {
            None => return Ok(None),
            Some(Previous::Path(path)) => (path.clone(), None),
            Some(Previous::Git(reference)) => {
                let (path, checkout) = self.checkouts.locate(reference, &run.entry.path).await?;
                (path, Some(checkout))
            }
        };
        let label = checkout
            .as_ref()
            .map_or_else(|| path.display().to_string(), |checkout| checkout.shown(&path.to_string_lossy()));
        if !path.exists() && (checkout.is_some() || run.was_found) {
            self.checks
                .warnings
                .push(format!("{}: there is no {label}, so it is only installed", run.name));
            return Ok(None);
        }
        let loaded = self.package(run, &path).await.map_err(|abort| match (abort, &checkout) {
            (Abort::Input(mut error), Some(checkout)) => {
                error.message = checkout.shown(&error.message);
                error.into()
            }
            (other, _) => other,
        });
        match loaded? {
            Loaded::Package(package) if package.is_chart() == new.is_chart() => {
                Ok(Some(Origin { package, label, checkout }))
            }
            _ => {
                let problem = Problem::new(format!("this cannot be upgraded to {}", run.name));
                Err(InputError::about(label, problem.hint("both must be charts that install, or neither a chart"))
                    .into())
            }
        }
    }

    fn add(&mut self, Variant { name, entry, .. }: &Variant, check: Check) {
        let entry = entry.clone();
        let (name, rows) = match check.from {
            Some(_) => (format!("{name}{UPGRADE}"), Rows::UpgradedObjects),
            None => (name.clone(), Rows::Objects),
        };
        let helm = check.package.helm_version().map(|version| version.to_string());
        let has_pods = check.package.may_have_pods();
        let charts = check
            .packages()
            .filter(|package| package.is_chart())
            .filter_map(Package::digest)
            .collect();
        let marks = RowMarks { known_failure: entry.known_failure, ..RowMarks::default() };
        let test = Test {
            versions: entry.versions,
            row_marks: (!marks.known_failure.0.is_empty())
                .then(|| (OWN_ROW.to_owned(), marks))
                .into_iter()
                .collect(),
            requires: (entry.wait && has_pods).then_some(Requirement::Nodes).into_iter().collect(),
            ..Test::new(OWN_ROW, check)
        };
        self.checks
            .suites
            .push(Suite { helm, charts, files: vec![entry.path], ..Suite::single(name, rows, test) });
    }

    fn skip(&mut self, name: String, reason: String) {
        self.checks.warnings.push(format!("{name} is skipped: {reason}"));
        self.add_skipped(name, Rule::NothingToTest.skip(reason));
    }

    fn refuse(&mut self, name: String, error: Box<InputError>) {
        self.add_skipped(name, Rule::UnusableInput.skip(format!("it cannot be used: {error}")));
        self.checks.unusable.push(error.into());
    }

    fn add_skipped(&mut self, name: String, skip: Skip) {
        let test = Test { skip: Some(skip), ..Test::new(OWN_ROW, Steps::default()) };
        self.checks.suites.push(Suite::single(name, Rows::Objects, test));
    }
}
