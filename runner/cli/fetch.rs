use futures::future::join_all;

use super::{
    columns,
    exit::{Exit, Outcome},
    interrupt::Interrupt,
    options::{ColumnFlags, ConfigFlag, SourceFlags},
    say,
};
use crate::{binaries::Resolver, fault::Fault, report::Live, suite::Work};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

pub(super) async fn fetch(args: Args) -> Outcome {
    let project = args.config.load()?;
    let live = Live::start();
    let interrupt = Interrupt::listen()?;
    let store = args.sources.open(&project, &live.events)?;
    let fetched = interrupt.or(async {
        let (resolver, store) = (Resolver::new(&store, project.lock_path(), args.sources.update)?, &store);
        let work = Work::load(&[], &project)?;
        let columns =
            columns::resolve(&project, &args.columns, store, resolver, &work.suites, work.uses_kubectl()).await?;
        let prepared = columns.into_iter();
        Ok(join_all(prepared.map(|planned| async move {
            (tokio::try_join!(planned.provider.prepare(), planned.fetch_kubectl(store)).map(drop), planned.column)
        }))
        .await)
    });
    let fetched = fetched.await;
    live.finish().await;

    let mut faults = Vec::new();
    for (outcome, column) in fetched? {
        match outcome {
            Ok(()) => say(format_args!("{column}: ready")),
            Err(fault) => faults.push(format!("{column}: {fault}")),
        }
    }
    say(format_args!("cache: {}", store.cache_folder().display()));
    if faults.is_empty() { Ok(Exit::Success) } else { Err(Fault::new(faults.join("\nerror: ")).into()) }
}
