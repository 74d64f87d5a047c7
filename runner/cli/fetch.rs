use futures::{FutureExt, future::join_all};

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::CliResult,
    options::{ColumnFlags, ConfigFlag, SourceFlags},
};
use crate::{
    check::{CheckFlags, CheckInput},
    model::Fault,
    plan::{Input, PlannedColumn, Work},
    report::print_line,
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

pub(super) async fn fetch(args: Args) -> CliResult {
    let prepare_all = async |Context { planner, .. }: &mut Context| {
        let mut work = planner.load(&Input::Suites { paths: Vec::new(), filter: None }).await?;
        if !planner.project.checks().is_empty() {
            let listed = CheckInput { paths: Vec::new(), flags: CheckFlags::default(), filter: None };
            let checks = planner.load(&Input::Manifests(Box::new(listed))).await?;
            work = Work { suites: [work.suites, checks.suites].concat(), ..checks };
        }
        let columns = planner.columns(&args.columns.choice(), &work).await?;
        let prepared = join_all(columns.iter().map(|planned| planned.prepare(&planner.store)));
        let outcomes = planner.interrupt.run_until_interrupted(prepared.map(Ok::<_, Fault>)).await?;
        Ok((columns, outcomes, planner.store.clone()))
    };
    let (columns, outcomes, store) = EngineFlags::of(&args.config, &args.sources).with_context(prepare_all).await?;
    let mut faults = Vec::new();
    for (PlannedColumn { column, .. }, outcome) in columns.iter().zip(outcomes) {
        match outcome {
            Ok(()) => print_line(format_args!("{column}: ready")),
            Err(fault) => faults.push(format!("{column}: {fault}")),
        }
    }
    print_line(format_args!("cache: {}", store.cache_dir().display()));
    if faults.is_empty() { Ok(Exit::Success) } else { Err(Fault::unavailable(faults.join("\nerror: ")).into()) }
}
