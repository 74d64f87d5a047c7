use regex::Regex;

use super::{
    check::{InstallFlags, Manifests},
    engine::{Engine, EngineFlags},
    exit::{Exit, Outcome},
    say,
    subject::Subject,
};
use crate::{
    config::{Problem, VersionSpec, providers::ProviderKind},
    diff::{Ignore, Side, compare_answers, compare_apis},
    expression::Pattern,
    fault::Fault,
    report,
    results::Status,
    suite::Work,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The first version, such as 1.17 or 1.17.5
    a: VersionSpec,
    /// The second version
    b: VersionSpec,
    /// Suites, or manifests, kustomizations and charts [default: compare the APIs that are served, and their fields]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    flags: CompareFlags,
}

/// What `diff` and `bisect` share.
#[derive(clap::Args)]
pub(super) struct CompareFlags {
    /// Only tests whose suite/test matches
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
    /// Leave out a field and all below it, as PATH or KIND:PATH, where * stands for anything; may be repeated
    #[arg(long, value_name = "RULE")]
    pub ignore: Vec<Ignore>,
    #[arg(long, value_enum, default_value_t = Format::Terminal, default_value_if("json", "true", "json"))]
    pub format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// What runs the clusters, whatever the matrix file says
    #[arg(long)]
    pub provider: Option<ProviderKind>,
    #[command(flatten)]
    pub install: InstallFlags,
    #[command(flatten)]
    pub engine: EngineFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Terminal,
    Markdown,
    Json,
}

pub(super) async fn diff(Args { a, b, paths, flags }: Args) -> Outcome {
    let subject = if paths.is_empty() { Subject::Apis } else { flags.subject(paths)? };
    let diff = Engine::with(&flags.engine, async |engine| {
        let work = engine.load(&subject).await?;
        let sides = engine.observe((&subject, &work), &[a, b], flags.provider, "diff").await?;
        sides.iter().try_for_each(is_sound)?;
        let ignored = [&flags.ignore[..], &engine.project.file.diff.ignore].concat();
        match (&sides[..], &subject) {
            ([from, to], Subject::Apis) => Ok(compare_apis(from, to, &ignored)?),
            ([from, to], _) => Ok(compare_answers(from, to, &ignored)),
            _ => Err(Fault::new("the two versions did not give two clusters").into()),
        }
    })
    .await?;
    say(match flags.format {
        Format::Terminal => report::inert(&report::diff_as_text(&diff)),
        Format::Markdown => report::diff_as_markdown(&diff),
        Format::Json => format!("{:#}", serde_json::json!(diff)),
    });
    Ok(match (diff.is_empty(), diff.compared) {
        (false, _) => Exit::TestsFailed,
        (true, 0) => Exit::NothingRan,
        (true, _) => Exit::Success,
    })
}

/// A version on which the infrastructure failed can be compared with nothing.
pub(super) fn is_sound(side: &Side) -> Result<(), Fault> {
    side.cells.iter().find(|cell| cell.status == Status::Error).map_or(Ok(()), |cell| {
        let cause = cell.message.as_deref().unwrap_or_default();
        Err(Fault { message: format!("{} could not be tested: {cause}", side.column), log: cell.log.clone() })
    })
}

impl CompareFlags {
    pub fn subject(&self, paths: Vec<String>) -> Outcome<Subject> {
        match paths.iter().partition::<Vec<_>, _>(|path| Work::is_suite(path)) {
            (_, manifests) if manifests.is_empty() => Ok(Subject::Suites { paths, filter: self.filter.clone() }),
            (suites, _) if suites.is_empty() => Ok(self.manifests(paths)),
            (suites, others) => {
                let problem = Problem::new(format!("{} is a suite, and {} is not", suites[0], others[0]));
                Err(problem.hint("give either suites or manifests").into())
            }
        }
    }

    pub fn manifests(&self, paths: Vec<String>) -> Subject {
        Subject::Manifests(Manifests { paths, options: self.install.clone() })
    }
}
