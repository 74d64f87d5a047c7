//! `run --watch`.

use std::sync::Arc;

use futures::FutureExt;

use super::{
    context::Context,
    exit::{Outcome, Stop},
    options::SuiteFlags,
    table::RunFlags,
};
use crate::{
    engine::Watcher,
    host::{Instant, Interrupt},
    input::Abort,
    model::Fault,
    report::{counted, print_input_error, print_table, print_text, write_all},
    results::Tally,
};

pub(super) async fn watch(flags: &RunFlags, suites: &SuiteFlags) -> Outcome {
    flags.publish.warn_unused_with("--watch");
    let input = suites.input();
    let interrupt = Interrupt::listen()?;
    let mut watcher = Watcher::default();
    let links = Arc::default();
    loop {
        let began = Instant::now();
        watcher.begin_round();
        let round = async |context: &mut Context| {
            context.engine.pool.links = Some(Arc::clone(&links));
            let work = context.planner.load(&input).await?;
            let (changed, stamps) = watcher.select_changed(&work, &suites.paths);
            let fresh =
                if changed.suites.is_empty() { None } else { Some(flags.run(context, &input, &changed).await?) };
            Ok((work, stamps, fresh))
        };
        match flags.engine.with_context(round).await {
            Ok((work, stamps, fresh)) => {
                fresh.iter().for_each(|fresh| print_table(fresh, Some(began.elapsed())));
                if let Some(all) = watcher.finish_round(&work, stamps, fresh)? {
                    write_all(all, &flags.engine.out)?;
                    print_text(format_args!("in all: {}", Tally::of(&all.results)));
                }
            }
            // Half-written files are usual while editing.
            Err(Stop::Abort(Abort::Input(error))) if watcher.has_files() => {
                print_input_error(&error);
                watcher.watch_new_files();
            }
            Err(stop) => return Err(stop),
        }
        interrupt.check()?;
        print_text(format_args!("watching {}; Ctrl-C stops", counted(watcher.count_tests(), "test")));
        interrupt.unless_received(watcher.until_change().map(Ok::<_, Fault>)).await?;
    }
}
