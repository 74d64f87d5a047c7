//! Turns each variant of an input into suites: its install, its upgrade from an earlier release, and its scenarios.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Check, CheckEntry, Checks, EarlierRelease, OWN_ROW,
    expand::Variant,
    last_tag::last_tag,
    lifecycle::Lifecycle,
    previous::{Checkouts, Previous, shown},
};
use crate::{
    input::{Abort, InputError},
    install::{DEFAULT_TIMEOUT, InstallOptions, Package, PackageLoader, Source},
    judge::{RowMarks, Rule, Skip},
    model::{PathOr, Problem, Requirement, Scenario},
    suite::{Rows, Steps, Suite, Test},
};

/// Follows the name of an input, for its upgrade from an earlier release.
pub(super) const UPGRADE: &str = " (upgrade)";
/// The same, for its scenarios.
pub(super) const LIFECYCLE: &str = " (lifecycle)";
/// How helm words a `required`, a `fail`, and a value that does not fit the schema.
const NEEDS_VALUES: [&str; 2] = ["execution error", "specifications of the schema"];

pub(super) struct SuiteBuilder<'a, 'b, 'store> {
    pub loader: &'a mut PackageLoader<'b, 'store>,
    checkouts: Checkouts,
    last_tags: HashMap<PathBuf, Option<String>>,
    pub checks: Checks,
}

impl<'a, 'b, 'store> SuiteBuilder<'a, 'b, 'store> {
    pub fn new(loader: &'a mut PackageLoader<'b, 'store>) -> Self {
        Self { loader, checkouts: Checkouts::default(), last_tags: HashMap::new(), checks: Checks::default() }
    }

    /// An input error from here is about the entry as a whole.
    pub async fn add_entry(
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
                Err(Abort::Input(error)) if lacks_ci_values(&variant, &error) => {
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
            Err(Abort::Input(mut error)) => {
                error.message = shown(checkout.as_deref(), &error.message);
                if checkout.is_none() || lacks_ci_values(variant, &error) {
                    return Err(error.into());
                }
                // Nobody can mend a commit, so the fresh install is still checked.
                self.add_unusable(format!("{}{UPGRADE}", variant.name), error);
                Ok(None)
            }
            Err(fault) => Err(fault),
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

    pub fn warn(&mut self, text: String) {
        self.checks.warnings.push(text);
    }

    fn skip(&mut self, name: String, reason: String) {
        self.warn(format!("{name} is skipped: {reason}"));
        self.add_skipped(name, Rule::NothingToTest.skip(reason));
    }

    pub fn add_unusable(&mut self, name: String, error: Box<InputError>) {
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

/// As under chart-testing, a chart with CI values need not work with its own.
fn lacks_ci_values(variant: &Variant, error: &InputError) -> bool {
    variant.has_ci_values && NEEDS_VALUES.iter().any(|sign| error.message.contains(sign))
}
