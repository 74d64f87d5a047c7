use regex::Regex;

use super::{
    Exit,
    context::{Context, EngineFlags},
    exec::CommandFlags,
    exit::{CliError, CliResult},
    options::ClusterFlags,
};
use crate::{
    check::{CheckFlags, CheckInput},
    compare::Comparer,
    expression::Pattern,
    matching::Ignore,
    model::{Problem, VersionSpec},
    plan::{Input, Work},
    report::{diff_as_markdown, diff_as_text, inert, print_line, print_warning},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The first version, such as 1.17 or 1.17.5
    a: VersionSpec,
    /// The second version
    b: VersionSpec,
    /// Suites, or manifests, kustomizations and charts [default: compare the APIs that are served, and their fields]
    #[arg(value_name = "PATH", conflicts_with = "command")]
    paths: Vec<String>,
    #[command(flatten)]
    command: CommandFlags,
    #[command(flatten)]
    flags: CompareFlags,
}

/// What `diff` and `bisect` share.
#[derive(clap::Args)]
pub(super) struct CompareFlags {
    /// Only the rows whose suite/test matches: tests, objects, or the tests that a command reports
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
    /// Leave out a field and all below it, as PATH or KIND:PATH, where * stands for anything; may be repeated
    #[arg(long, value_name = "RULE")]
    ignore: Vec<Ignore>,
    #[arg(long, value_enum, default_value_t = Format::Terminal, default_value_if("json", "true", "json"))]
    pub format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    clusters: ClusterFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    install: CheckFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Terminal,
    Markdown,
    Json,
}

pub(super) async fn diff(Args { a, b, paths, command, flags }: Args) -> CliResult {
    let input = match command.input() {
        Some(command) => command,
        None if paths.is_empty() => Input::Apis,
        None => flags.input(paths)?,
    };
    flags.check_profiles(2, "give one for both versions, or one for each")?;
    let diff = flags.observe(&input, "diff", async |observer| Ok(observer.diff(a, b).await?)).await?;
    print_line(match flags.format {
        Format::Terminal => inert(&diff_as_text(&diff)),
        Format::Markdown => diff_as_markdown(&diff),
        Format::Json => format!("{:#}", serde_json::json!(diff)),
    });
    Ok(match (diff.is_empty(), diff.compared) {
        (false, _) => Exit::TestsFailed,
        (true, 0) => Exit::NothingRan,
        (true, _) => Exit::Success,
    })
}

impl CompareFlags {
    pub fn input(&self, paths: Vec<String>) -> CliResult<Input> {
        let (suites, manifests): (Vec<_>, Vec<_>) = paths.iter().partition(|path| Work::is_suite(path));
        match (suites.first(), manifests.first()) {
            (_, None) => Ok(Input::Suites { paths, filter: None }),
            (None, _) => Ok(self.manifests(paths)),
            (Some(suite), Some(other)) => {
                let problem = Problem::new(format!("{suite} is a suite, and {other} is not"));
                Err(problem.hint("give either suites or manifests").into())
            }
        }
    }

    pub fn check_profiles(&self, most: usize, hint: &str) -> Result<(), Problem> {
        let is_too_many = self.clusters.choice().profiles.len() > most;
        if is_too_many { Err(Problem::new("there are too many profiles").hint(hint)) } else { Ok(()) }
    }

    pub fn manifests(&self, paths: Vec<String>) -> Input {
        Input::Manifests(Box::new(CheckInput { paths, flags: self.install.clone(), filter: None }))
    }

    /// Loads `input`, and runs `compare` on it. Logs go under `subdir` in `--out`.
    pub async fn observe<T>(
        &self,
        input: &Input,
        subdir: &str,
        compare: impl AsyncFnOnce(&Comparer<'_>) -> CliResult<T>,
    ) -> CliResult<T> {
        if self.install != CheckFlags::default() && !matches!(input, Input::Manifests(_)) {
            print_warning(
                "--namespace, --strict, --set and the other flags for installing have no effect but on manifests",
            );
        }
        if self.filter.is_some() && matches!(input, Input::Apis) {
            print_warning("--filter has no effect with no PATH; leave fields out with --ignore");
        }
        let work = async |Context { planner, engine }: &mut Context| {
            engine.records = true;
            let mut work = planner.load(input).await?;
            if !work.unusable.is_empty() {
                return Err(CliError::Unusable(work.unusable));
            }
            let row_filter = self.filter.clone().filter(|filter| work.filter_tests_or_rows(filter));
            if work.suites.is_empty() {
                return Err(CliError::nothing_to_run());
            }
            let ignored = [&self.ignore[..], &planner.project.file.diff.ignore].concat();
            let out = self.engine.out.dir().join(subdir);
            let choice = self.clusters.choice();
            compare(&Comparer { planner, engine, input, work, row_filter, choice, ignored, out }).await
        };
        self.engine.with_context(work).await
    }
}
