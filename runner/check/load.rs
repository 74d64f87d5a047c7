//! Turns the inputs of `check` into suites. One that cannot be used does not stop the others.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use regex::Regex;

use super::{
    Check, CheckEntry, CheckFlags, EarlierRelease, OWN_ROW,
    expand::{STDIN, Variant, name_of, variants_of},
    last_tag::last_tag,
    lifecycle::Lifecycle,
    previous::{Checkouts, Previous, shown},
};
use crate::{
    binaries::HelmChoice,
    input::{Abort, InputError},
    install::{DEFAULT_TIMEOUT, InstallOptions, Package, PackageLoader, Source},
    judge::{RowMarks, Rule, Skip},
    model::{PathOr, Problem, Requirement, Scenario},
    suite::{Rows, Steps, Suite, Test},
};

/// Follows the name of an input, for its upgrade from an earlier release.
const UPGRADE: &str = " (upgrade)";
/// The same, for its scenarios.
const LIFECYCLE: &str = " (lifecycle)";
/// How helm words a `required`, a `fail`, and a value that does not fit the schema.
const NEEDS_VALUES: [&str; 2] = ["execution error", "specifications of the schema"];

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

struct SuiteBuilder<'a, 'b, 'store> {
    loader: &'a mut PackageLoader<'b, 'store>,
    checkouts: Checkouts,
    last_tags: HashMap<PathBuf, Option<String>>,
    checks: Checks,
}

impl CheckInput {
    /// `listed` and `helm` are from the matrix file.
    pub async fn load(
        &self,
        listed: Vec<CheckEntry>,
        helm: Option<HelmChoice>,
        loader: &mut PackageLoader<'_, '_>,
    ) -> Result<Checks, Abort> {
        let mut builder = SuiteBuilder {
            loader,
            checkouts: Checkouts::default(),
            last_tags: HashMap::new(),
            checks: Checks::default(),
        };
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

impl SuiteBuilder<'_, '_, '_> {
    /// An input error from here is about the entry as a whole.
    async fn add_entry(
        &mut self,
        entry: &CheckEntry,
        variants: Result<Vec<Variant>, Box<InputError>>,
    ) -> Result<(), Abort> {
        let variants = variants?;
        if variants.is_empty() {
            return Ok(());
        }
        let with = entry.with.0.iter().map(|PathOr(source)| source.clone()).collect();
        let with = self.extras(entry, with).await?;
        let stored = self.extras(entry, entry.stored.0.iter().cloned().map(Source::from).collect()).await?;
        for variant in variants {
            let needs_values = |error: &InputError| NEEDS_VALUES.iter().any(|sign| error.message.contains(sign));
            match self.check(&variant, &with, &stored).await {
                Ok(Some(check)) => {
                    let fresh = Check { from: None, stored: Vec::new(), ..check.clone() };
                    self.add(&variant, fresh.clone());
                    if check.is_paired {
                        self.add(&variant, check);
                    }
                    self.add_scenarios(&variant, &fresh);
                }
                Ok(None) => self.skip(variant.name, "a library chart cannot be installed".into()),
                // As under chart-testing, a chart with CI values need not work with its own.
                Err(Abort::Input(error)) if variant.has_ci_values && needs_values(&error) => {
                    self.skip(variant.name, format!("it needs values: {error}"))
                }
                Err(Abort::Input(error)) => self.add_unusable(variant.name, error),
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// Loads the sources of `with` or `stored`, which inherit the entry's namespace and exclusions.
    async fn extras(&mut self, entry: &CheckEntry, sources: Vec<Source>) -> Result<Vec<Package>, Abort> {
        let mut packages = Vec::new();
        for mut source in sources {
            source.namespace = source.namespace.or(entry.namespace.clone());
            source.exclude.0.extend(entry.exclude.0.clone());
            packages.extend(self.loader.load_all(&source, entry.helm.as_ref()).await?);
        }
        Ok(packages)
    }

    /// `None` for a library chart.
    async fn check(&mut self, variant: &Variant, with: &[Package], stored: &[Package]) -> Result<Option<Check>, Abort> {
        let entry = &variant.entry;
        let Some(package) = self.package(variant, &entry.path).await? else { return Ok(None) };
        if entry.server_side && package.helm_version().is_some_and(|version| version.major < 4) {
            self.warn(format!("{}: --server-side has no effect with helm 3", variant.name));
        }
        // A repository's chart of CRDs is a prerequisite of the others, but needs only those before it.
        let is_itself =
            |one: &Package| one.path.canonicalize().is_ok_and(|real| Some(real) == entry.path.canonicalize().ok());
        let timeout = entry.wait_timeout.unwrap_or(DEFAULT_TIMEOUT);
        let from = self.earlier_release(variant, &package).await?;
        Ok(Some(Check {
            is_paired: from.is_some(),
            has_ci_values: variant.has_ci_values,
            scenario: None,
            assumed: entry.assume_present.0.clone(),
            from,
            package,
            with: with.iter().take_while(|one| !is_itself(one)).cloned().collect(),
            stored: stored.to_vec(),
            options: InstallOptions { server_side: entry.server_side, wait: entry.wait, timeout },
            strict: entry.strict,
            declared: entry.declared,
        }))
    }

    async fn package(&mut self, variant: &Variant, path: &Path) -> Result<Option<Package>, Abort> {
        self.loader.load(&variant.source(path), variant.entry.helm.as_ref()).await
    }

    async fn last_release(&mut self, path: &Path) -> Result<Option<Previous>, Abort> {
        if !self.last_tags.contains_key(path) {
            let tag = last_tag(path).await?;
            if tag.is_none() {
                self.warn(format!("{}: no tag names an earlier release, so it is only installed", path.display()));
            }
            self.last_tags.insert(path.to_owned(), tag);
        }
        Ok(self.last_tags.get(path).cloned().flatten().map(Previous::Git))
    }

    async fn earlier_release(&mut self, variant: &Variant, new: &Package) -> Result<Option<EarlierRelease>, Abort> {
        let from = if variant.entry.from_last_tag {
            self.last_release(&variant.entry.path).await?
        } else {
            variant.entry.from.clone()
        };
        let (path, checkout) = match &from {
            None => return Ok(None),
            Some(Previous::Path(path)) => (path.clone(), None),
            Some(Previous::Git(reference)) => {
                let (path, checkout) = self.checkouts.locate(reference, &variant.entry.path).await?;
                (path, Some(checkout))
            }
        };
        let label = shown(checkout.as_deref(), &path.to_string_lossy());
        if !path.exists() && (checkout.is_some() || variant.is_from_directory) {
            self.warn(format!("{}: there is no {label}, so it is only installed", variant.name));
            return Ok(None);
        }
        match self.package(variant, &path).await {
            Ok(Some(package)) if package.is_chart() == new.is_chart() => {
                Ok(Some(EarlierRelease { package, label, checkout }))
            }
            Ok(_) => {
                let problem = Problem::new(format!("this cannot be upgraded to {}", variant.name));
                let hint = "both must be charts that install, or neither a chart";
                Err(InputError::about(label, problem.hint(hint)).into())
            }
            // Nobody can mend a commit, so the fresh install is still checked.
            Err(Abort::Input(mut error)) if checkout.is_some() => {
                error.message = shown(checkout.as_deref(), &error.message);
                self.add_unusable(format!("{}{UPGRADE}", variant.name), error);
                Ok(None)
            }
            Err(other) => Err(other),
        }
    }

    fn add(&mut self, Variant { name, entry, .. }: &Variant, check: Check) {
        let (name, rows) = match check.from {
            Some(_) => (format!("{name}{UPGRADE}"), Rows::UpgradedObjects),
            None => (name.clone(), Rows::Objects),
        };
        let helm = check.package.helm_version().map(|version| version.to_string());
        let from = check.from.as_ref().map(|from| from.label.clone());
        let charts = check.packages().filter(|one| one.is_chart()).filter_map(Package::digest).collect();
        let mut test = test_of(entry, OWN_ROW, check);
        if !entry.known_failure.0.is_empty() {
            let marks = RowMarks { known_failure: entry.known_failure.clone(), ..RowMarks::default() };
            test.row_marks.insert(OWN_ROW.to_owned(), marks);
        }
        let suite = Suite { helm, from, charts, files: vec![entry.path.clone()], ..Suite::single(name, rows, test) };
        self.checks.suites.push(suite);
    }

    fn add_scenarios(&mut self, Variant { name, entry, .. }: &Variant, check: &Check) {
        let test = |scenario: Scenario| {
            let check = Check { scenario: Some(scenario), is_paired: false, ..check.clone() };
            let mut test = test_of(entry, &scenario.to_string(), check);
            test.requires.extend(match scenario {
                Scenario::Render => None,
                Scenario::Test => Some(Requirement::Pods),
                _ => Some(Requirement::Controllers),
            });
            Arc::new(Test {
                scenario: Some(scenario),
                description: Some(scenario.claim().to_owned()),
                is_optional: scenario == Scenario::Test && entry.lifecycle == Lifecycle::All,
                known_failures: entry.known_failure.0.clone(),
                ..test
            })
        };
        let applies = |scenario: &Scenario| {
            entry.lifecycle.has(*scenario) && (check.package.is_chart() || !scenario.needs_chart())
        };
        let tests: Vec<_> = Scenario::ALL.into_iter().filter(applies).map(test).collect();
        if !tests.is_empty() {
            let (helm, files) =
                (check.package.helm_version().map(|version| version.to_string()), vec![entry.path.clone()]);
            self.checks
                .suites
                .push(Suite { helm, files, ..Suite::of_scenarios(format!("{name}{LIFECYCLE}"), tests) });
        } else if entry.lifecycle != Lifecycle::default() {
            self.warn(format!("{name} is no chart, so none of those scenarios applies to it"));
        }
    }

    fn warn(&mut self, text: String) {
        self.checks.warnings.push(text);
    }

    fn skip(&mut self, name: String, reason: String) {
        self.warn(format!("{name} is skipped: {reason}"));
        self.add_skipped(name, Rule::NothingToTest.skip(reason));
    }

    fn add_unusable(&mut self, name: String, error: Box<InputError>) {
        self.add_skipped(name, Rule::UnusableInput.skip(format!("it cannot be used: {error}")));
        self.checks.unusable.push(error.into());
    }

    fn add_skipped(&mut self, name: String, skip: Skip) {
        let test = Test { skip: Some(skip), ..Test::new(OWN_ROW, Steps::default()) };
        self.checks.suites.push(Suite::single(name, Rows::Objects, test));
    }
}

fn test_of(entry: &CheckEntry, name: &str, check: Check) -> Test {
    let requires = (entry.wait && check.package.may_have_pods())
        .then_some(Requirement::Nodes)
        .into_iter()
        .collect();
    Test { versions: entry.versions.clone(), profiles: entry.profiles.0.clone(), requires, ..Test::new(name, check) }
}
