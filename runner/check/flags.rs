//! The flags that say how to install, which `check`, `diff` and `bisect` share.

use std::{fmt::Display, path::PathBuf};

use super::{CheckEntry, expand::EachValues, lifecycle::Lifecycle, previous::Previous};
use crate::{
    binaries::HelmChoice,
    input::Exclusion,
    install::{Dependency, Source},
    model::{NamespaceName, PathOr, Scenario, Timeout},
    secrets,
};

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Installing")]
pub struct CheckFlags {
    /// The namespace for objects that name none; it is created if need be [default: default]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<NamespaceName>,
    /// Install this first: the CRDs or the chart that an input needs; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Also upgrade to the input from this earlier release: a path, or git:REF
    #[arg(long, value_name = "OLD")]
    pub(super) from: Option<Previous>,
    /// Also upgrade to each input from its own last release, by the repository's tags
    #[arg(long, conflicts_with = "from")]
    from_last_tag: bool,
    /// Also try what happens after the install: reapply, render, second, uninstall and, on kind and k3s, test [default: all]
    #[arg(long, value_name = "SCENARIOS", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    lifecycle: Option<Vec<Scenario>>,
    /// Create these objects before the upgrade from an earlier release, such as users' custom resources; may be repeated
    #[arg(long, value_name = "PATH")]
    stored: Vec<PathBuf>,
    /// Fail unless each workload's Pods get ready
    #[arg(long)]
    wait: bool,
    /// How long each hook may take, and Pods to get ready [default: 5m]
    #[arg(long, value_name = "TIME")]
    wait_timeout: Option<Timeout>,
    /// Something else provides this: secret/NAME, configmap/, service/, pvc/, storageclass/, crd/ or scheduler/; may be repeated
    #[arg(long, value_name = "KIND/NAME")]
    assume_present: Vec<Dependency>,
    /// Fail on a warning, or on a field that the server dropped
    #[arg(long)]
    strict: bool,
    /// Apply manifests server-side
    #[arg(long)]
    server_side: bool,
    /// Leave out the files and charts whose path ends so, such as values.yaml or 'charts/old-*'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<Exclusion>,
    /// A values file for charts; may be repeated
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value for charts; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The same, but it stays a string
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Add a run for each of a chart's ci/*-values.yaml; with =only, those replace the run with its defaults
    #[arg(long, value_name = "only", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) each_values: Option<EachValues>,
    /// Take versions outside a chart's kubeVersion for known failures
    #[arg(long)]
    declared: bool,
    /// The name of a chart's release [default: release]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// The helm to use: a version such as 3, 4 or 3.19.0, or a path [default: the one on PATH, or the newest]
    #[arg(long, value_name = "VERSION")]
    helm: Option<HelmChoice>,
}

impl CheckFlags {
    /// A flag replaces the entry's setting, or adds to its list.
    pub(super) fn applied_to(&self, mut entry: CheckEntry) -> CheckEntry {
        let flags = self.clone();
        for setting in flags.set.iter().chain(&flags.set_string) {
            secrets::learn_setting_argument(setting);
        }
        entry.with.0.extend(flags.with.into_iter().map(|path| PathOr(Source::from(path))));
        entry.assume_present.0.extend(flags.assume_present);
        entry.stored.0.extend(flags.stored);
        entry.exclude.0.extend(flags.exclude);
        entry.values.0.extend(flags.values);
        entry.set.0.extend(flags.set);
        entry.set_string.0.extend(flags.set_string);
        CheckEntry {
            namespace: flags.namespace.or(entry.namespace),
            from_last_tag: flags.from_last_tag || (entry.from_last_tag && flags.from.is_none()),
            from: flags.from.or(entry.from.filter(|_| !flags.from_last_tag)),
            lifecycle: match flags.lifecycle {
                None => entry.lifecycle,
                Some(named) if named.is_empty() => Lifecycle::All,
                Some(named) => Lifecycle::Only(named),
            },
            wait: flags.wait || entry.wait,
            wait_timeout: flags.wait_timeout.or(entry.wait_timeout),
            strict: flags.strict || entry.strict,
            server_side: flags.server_side || entry.server_side,
            each_values: flags.each_values.unwrap_or(entry.each_values),
            declared: flags.declared || entry.declared,
            release: flags.release.or(entry.release),
            helm: flags.helm.or(entry.helm),
            ..entry
        }
    }

    /// The flags that apply to any input, as command-line words.
    pub(super) fn general_words(&self) -> Vec<String> {
        [
            valued("namespace", self.namespace.iter().filter(|name| &***name != "default")),
            switch("server-side", self.server_side),
            switch("strict", self.strict),
            valued("with", self.with.iter().map(|path| path.display())),
            valued("from", &self.from),
            switch("from-last-tag", self.from_last_tag),
            valued("stored", self.stored.iter().map(|path| path.display())),
            switch("wait", self.wait),
            valued("wait-timeout", self.wait_timeout),
            valued("assume-present", &self.assume_present),
            valued("exclude", &self.exclude),
            valued("helm", &self.helm),
        ]
        .concat()
    }

    pub(super) fn value_words(&self) -> Vec<String> {
        let values = valued("values", self.values.iter().map(|path| path.display()));
        [values, valued("set", &self.set), valued("set-string", &self.set_string)].concat()
    }

    /// The flags other than values that apply to charts alone.
    pub(super) fn chart_words(&self) -> Vec<String> {
        let each_values = match self.each_values {
            Some(EachValues::Also) => switch("each-values", true),
            other => valued("each-values", other.map(|mode| if mode == EachValues::Only { "only" } else { "false" })),
        };
        [each_values, switch("declared", self.declared), valued("release", &self.release)].concat()
    }

    /// The flags with secret values hidden, for a report.
    pub(super) fn without_values(&self) -> Self {
        let hide = |settings: &[String]| settings.iter().map(|setting| secrets::redact_setting(setting)).collect();
        Self { set: hide(&self.set), set_string: hide(&self.set_string), ..self.clone() }
    }
}

fn valued(flag: &str, values: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    values.into_iter().map(|value| format!("--{flag}={value}")).collect()
}

fn switch(flag: &str, is_on: bool) -> Vec<String> {
    Vec::from_iter(is_on.then(|| format!("--{flag}")))
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::input::Document;

    fn parse(line: &str) -> CheckFlags {
        let command = CheckFlags::augment_args(Command::new("check").no_binary_name(true));
        CheckFlags::from_arg_matches(&command.try_get_matches_from(line.split_whitespace()).unwrap()).unwrap()
    }

    #[test]
    fn a_flag_replaces_a_setting_of_the_entry_or_adds_to_its_list() {
        let yaml = "{path: a, namespace: own, release: own, wait: true, set: [replicas=1], values: own.yaml}";
        let entry = Document::new("entry", yaml).parse().unwrap().unwrap();
        let entry = parse("-n flag --strict --set replicas=2 -f flag.yaml").applied_to(entry);
        assert_eq!((entry.namespace.as_deref(), entry.release.as_deref()), (Some("flag"), Some("own")));
        assert_eq!((entry.wait, entry.strict, entry.server_side), (true, true, false));
        assert_eq!(entry.set.0, ["replicas=1", "replicas=2"]);
        assert_eq!(entry.values.0, ["own.yaml", "flag.yaml"].map(PathBuf::from));
    }

    #[test]
    fn flags_are_written_back_as_words() {
        let general = "--namespace=a --server-side --strict --with=b --from=git:v1 --stored=c --wait --wait-timeout=2m \
                       --assume-present=secret/d --exclude=e --helm=3";
        let values = "--values=f --set=g=1 --set=h=2 --set-string=i=3";
        let chart = "--each-values --declared --release=j";
        let words = |flags: CheckFlags| [flags.general_words(), flags.value_words(), flags.chart_words()];
        let every_flag = parse(&format!("{chart} {values} {general}"));
        assert_eq!(words(every_flag).map(|all| all.join(" ")), [general, values, chart]);
        assert_eq!(
            words(parse("--each-values=only --from-last-tag")).concat(),
            ["--from-last-tag", "--each-values=only"]
        );
        assert!(words(parse("--namespace=default")).concat().is_empty());
    }
}
