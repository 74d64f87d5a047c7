//! `--watch`: reruns tests on kept clusters as their files change.

use std::sync::Arc;

use futures::FutureExt;

use super::{
    context::Context,
    exit::{CliError, CliResult},
    table::RunFlags,
};
use crate::{
    engine::Watcher,
    host::{EnterKey, Instant, Interrupt},
    input::Abort,
    model::Fault,
    plan::Input,
    report::{counted, print_input_error, print_table, print_text, write_all},
    results::Tally,
};

/// `paths` are those on the command line.
pub(super) async fn watch(flags: &RunFlags, input: &Input, paths: &[String]) -> CliResult {
    flags.publish.warn_unused_with("--watch");
    let mut keys = EnterKey::listen();
    let interrupt = Interrupt::listen()?;
    let mut watcher = Watcher::default();
    let links = Arc::default();
    loop {
        let began = Instant::now();
        watcher.begin_round();
        let round = async |context: &mut Context| {
            context.engine.pool.links = Some(Arc::clone(&links));
            let work = context.planner.load(input).await?;
            let (changed, stamps) = watcher.select_changed(&work, paths);
            let fresh = if changed.suites.is_empty() { None } else { Some(flags.run(context, input, &changed).await?) };
            Ok((work, stamps, fresh))
        };
        match flags.engine.with_context(round).await {
            Ok((work, stamps, fresh)) => {
                if let Some(fresh) = &fresh {
                    print_table(fresh, Some(began.elapsed()), flags.publish.detail());
                }
                if let Some(all) = watcher.finish_round(&work, stamps, fresh)? {
                    write_all(all, None, flags.engine.out.dir())?;
                    print_text(format_args!("in all: {}", Tally::of(&all.results)));
                }
                watcher.watch_named_paths(&work);
            }
            // Half-written files are usual while editing.
            Err(CliError::Abort(Abort::Input(error))) if watcher.has_files() => {
                print_input_error(&error);
                watcher.watch_new_files();
            }
            Err(stop) => return Err(stop),
        }
        interrupt.check()?;
        let tests = counted(watcher.count_tests(), "test");
        print_text(format_args!("watching {tests}; Enter runs all again, and Ctrl-C stops"));
        let is_enter = async {
            tokio::select! {
                () = watcher.until_change() => false,
                () = keys.pressed() => true,
            }
        };
        // API calls are not recorded by test, so with --deny only a full round can show that none makes a denied call.
        if interrupt.run_until_interrupted(is_enter.map(Ok::<_, Fault>)).await? || !flags.publish.deny.is_empty() {
            watcher.forget_tests();
        }
    }
}
