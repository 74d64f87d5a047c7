use std::path::PathBuf;

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::{CliError, CliResult},
    options::ColumnFlags,
};
use crate::{
    model::{Problem, ProviderKind},
    plan::Input,
    rbac::{Round, Verification, least_roles},
    report::{
        Detail, print_error, print_line, print_note, print_warning, problems_as_text, read_results, roles_as_yaml,
        write_all,
    },
    results::{Results, Status, Tally},
};

/// Each round finds only the denials that the code gets as far as.
const MOST_ROUNDS: usize = 8;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("running").multiple(true).requires("verify").args(["suites", "versions", "upgrades", "profiles", "clusters"])))]
pub(super) struct Args {
    /// results.json files, their directories, or a directory of those. Several are merged
    #[arg(value_name = "RESULTS", value_parser = super::out::results_path(), default_value = "results")]
    paths: Vec<PathBuf>,
    /// Only the process that a `start` step gave this name
    #[arg(long, value_name = "NAME")]
    process: Option<String>,
    /// Run the tests again with only these roles, add what is then denied, and say whether they pass
    #[arg(long)]
    verify: bool,
    /// For --verify: where the tests are, as `run` was given it [default: as in the matrix file]; may be repeated
    #[arg(long = "suite", value_name = "PATH")]
    suites: Vec<String>,
    #[command(flatten, next_help_heading = "For --verify")]
    columns: ColumnFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

pub(super) async fn rbac(args: Args) -> CliResult {
    let results = read_results(&args.paths)?;
    if args.verify {
        return args.verify(results).await;
    }
    let needs = least_roles(&results, args.process.as_deref())?;
    print_line(roles_as_yaml(&results, &needs, None)?.trim_end());
    let tally = Tally::of(&results.results);
    if tally.has(Status::Failed) || tally.has(Status::Error) {
        print_warning("some tests did not finish, so these roles may lack what they would have needed");
    }
    if results.clusters.iter().any(|cluster| cluster.record.truncated) {
        print_warning("there were too many different calls to record them all, so these roles may lack some");
    }
    Ok(Exit::Success)
}

impl Args {
    async fn verify(&self, results: Results) -> CliResult {
        let mut verification = Verification::of(results, self.process.as_deref())?;
        let (run, round) = self
            .engine
            .with_context(async |context| self.run_rounds(&mut verification, context).await)
            .await?;
        let (exit, cause) = match (Exit::of(&Tally::of(&run.results)), round) {
            (Exit::Infrastructure, _) => (Exit::Infrastructure, Some("some tests could not be run".to_owned())),
            (Exit::TestsFailed, _) => (Exit::TestsFailed, Some("some tests fail with these roles".to_owned())),
            (_, Round::Unused(caller)) => (Exit::NothingRan, Some(format!("{caller} made no call"))),
            (_, Round::Forbidden(denial)) => (Exit::TestsFailed, Some(denial)),
            (_, Round::Widened) => {
                (Exit::TestsFailed, Some(format!("the roles were still growing after {MOST_ROUNDS} runs")))
            }
            (Exit::Success, Round::Enough) => (Exit::Success, None),
            (exit, Round::Enough) => (exit, Some("no test ran".to_owned())),
        };
        let Verification { results, roles, .. } = &verification;
        print_line(roles_as_yaml(results, roles, cause.is_none().then_some(&run))?.trim_end());
        print_note(format_args!("{}{}", problems_as_text(&run, Detail::Brief), Tally::of(&run.results)));
        match cause {
            None => print_note("verified: the tests pass with only these roles"),
            Some(cause) => print_error(format_args!("not verified: {cause}")),
        }
        Ok(exit)
    }

    /// Gives the last run.
    async fn run_rounds(
        &self,
        verification: &mut Verification<'_>,
        Context { planner, engine }: &mut Context,
    ) -> CliResult<(Results, Round)> {
        let input = Input::Suites { paths: self.suites.clone(), filter: None };
        let mut work = planner.load(&input).await?;
        let recorded = &verification.results.suites;
        let known = |name: &str| recorded.iter().find(|suite| suite.name == name);
        let missing = recorded.iter().find(|suite| {
            !suite.faults
                && !verification.results.is_derived(suite)
                && work.suites.iter().all(|own| own.name != suite.name)
        });
        if let Some(suite) = missing {
            let problem =
                Problem::new(format!("the results have the suite `{}`, which is not among the tests", suite.name));
            return Err(problem.hint("name its path with --suite, or its matrix file with --config").into());
        }
        work.retain(|suite, test| {
            known(&suite.name).is_some_and(|suite| suite.tests.iter().any(|own| own.name == test.name))
        });
        let mut own_control_plane = Vec::new();
        for (suite, test) in work.tests() {
            own_control_plane.extend(test.body.has_own_control_plane().await.then(|| suite.name.clone()));
        }
        work.retain(|suite, _| !own_control_plane.contains(&suite.name));
        if work.suites.is_empty() {
            return Err(CliError::nothing_to_run());
        }
        let plan = planner.plan(&input, &work, &self.columns.choice()).await?;
        if let Some(other) = plan.columns.iter().find(|planned| planned.column.provider != ProviderKind::Native) {
            let problem = Problem::new(format!("{} records no calls, so roles cannot be verified on it", other.column));
            return Err(problem.hint("choose native columns with --versions or --cluster").into());
        }
        let out = self.engine.out.dir().join("verify");
        let mut rounds = 0;
        loop {
            engine.roles = verification.roles_by_user();
            let run = engine.run(&plan, &out).await?.results;
            write_all(&run, None, &out)?;
            let round = verification.add(&run)?;
            rounds += 1;
            if !matches!(round, Round::Widened) || rounds == MOST_ROUNDS || engine.interrupt.is_received() {
                return Ok((run, round));
            }
            engine
                .events
                .notice("the roles did not cover every call, so the tests run again with wider roles");
        }
    }
}
