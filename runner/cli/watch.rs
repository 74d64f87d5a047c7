//! `run --watch`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use super::{
    engine::Engine,
    exit::{Outcome, Stop},
    interrupt::Interrupt,
    run::{RunFlags, Suites},
    tell,
};
use crate::{
    config::matrix::FILE_NAMES,
    report::{self, counted},
    results::{Results, Tally, merge},
    suite::{Suite, Test, Work},
};

/// Looking, unlike a file system's notices, works the same for every editor and every mount.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

/// A file by its time and length. A folder by its subfolders and YAML files, since tests may write others into it.
#[derive(Clone, PartialEq)]
enum Stamp {
    File(Option<SystemTime>, u64),
    Folder(BTreeSet<PathBuf>),
    Missing,
}

type Stamps = BTreeMap<PathBuf, Stamp>;

#[derive(Default)]
struct Memory {
    /// What each test was read from, when it last ran.
    tests: BTreeMap<(String, String), Stamps>,
    watched: Stamps,
    results: Option<Results>,
}

pub(super) async fn watch(flags: &RunFlags, suites: &Suites) -> Outcome {
    let (subject, publisher, interrupt) = (suites.subject(), flags.publish.open()?, Interrupt::listen()?);
    let (mut memory, ties) = (Memory::default(), Arc::default());
    loop {
        let began = Instant::now();
        memory.watched = stamps(memory.watched.keys());
        let round = Engine::with(&flags.engine, async |engine| {
            engine.supply.ties = Some(Arc::clone(&ties));
            let work = engine.load(&subject).await?;
            memory.watch(&work, &suites.paths);
            let (changed, tests) = memory.changed(&work);
            let fresh =
                if changed.suites.is_empty() { None } else { Some(flags.play(engine, &subject, &changed).await?) };
            memory.tests = tests;
            Ok((work, fresh))
        });
        match round.await {
            Ok((work, fresh)) => {
                if let Some(fresh) = &fresh {
                    publisher.show(fresh, Some(began.elapsed()));
                }
                if let Some(all) = memory.remember(&work, fresh)? {
                    report::write_all(all, &flags.engine.out)?;
                    tell(format_args!("in all: {}", Tally::of(&all.results)));
                }
            }
            // Half-written files are usual while editing.
            Err(stop @ Stop::Input(_)) if !memory.watched.is_empty() => {
                stop.report();
                memory.widen();
            }
            Err(stop) => return Err(stop),
        }
        interrupt.check()?;
        tell(format_args!("watching {}; Ctrl-C stops", counted(memory.tests.len(), "test")));
        interrupt
            .or(async {
                while stamps(memory.watched.keys()) == memory.watched {
                    tokio::time::sleep(LOOK_INTERVAL).await;
                }
                // An editor saves in several steps.
                tokio::time::sleep(LOOK_INTERVAL / 4).await;
                Ok(())
            })
            .await?;
    }
}

impl Memory {
    /// Adds the work's files, and the folders in which new ones may appear.
    fn watch(&mut self, work: &Work, named: &[String]) {
        let files: BTreeSet<&PathBuf> =
            work.suites.iter().flat_map(|suite| suite.tests.iter().flat_map(|test| files(work, suite, test))).collect();
        let folders = files.iter().filter_map(|file| file.parent()).map(|folder| Path::new(".").join(folder));
        let others: BTreeSet<PathBuf> =
            folders.chain(named.iter().map(PathBuf::from)).chain(FILE_NAMES.map(PathBuf::from)).collect();
        for (path, stamp) in stamps(files.into_iter().chain(&others)) {
            self.watched.entry(path).or_insert(stamp);
        }
    }

    /// The file with the mistake may be a new one, which no test is known to use.
    fn widen(&mut self) {
        let inside = |stamp: &Stamp| if let Stamp::Folder(entries) = stamp { entries.clone() } else { BTreeSet::new() };
        let entries: Vec<PathBuf> = self.watched.values().flat_map(inside).collect();
        for (path, stamp) in stamps(&entries) {
            self.watched.entry(path).or_insert(stamp);
        }
    }

    /// The part of `work` that must run, and what to remember of all its tests.
    fn changed(&self, work: &Work) -> (Work, BTreeMap<(String, String), Stamps>) {
        let (mut changed, mut tests) = (work.clone(), BTreeMap::new());
        for (suite, kept) in work.suites.iter().zip(&mut changed.suites) {
            kept.tests.retain(|test| {
                let now: Stamps = files(work, suite, test)
                    .filter_map(|file| Some((file.clone(), self.watched.get(file)?.clone())))
                    .collect();
                let name = (suite.name.clone(), test.name.clone());
                let differs = self.tests.get(&name) != Some(&now);
                tests.insert(name, now);
                differs
            });
        }
        changed.suites.retain(|suite| !suite.tests.is_empty());
        (changed, tests)
    }

    /// The fresh cells, with the earlier ones of the tests that still exist and did not run again.
    fn remember(&mut self, work: &Work, fresh: Option<Results>) -> Outcome<Option<&Results>> {
        let mut parts = Vec::new();
        if let Some(mut earlier) = self.results.take() {
            let rerun = fresh.iter().flat_map(|fresh| &fresh.suites);
            let rerun: BTreeSet<_> =
                rerun.flat_map(|suite| suite.tests.iter().map(|test| (&suite.name, &test.name))).collect();
            let stays = |name: &(String, String)| self.tests.contains_key(name) && !rerun.contains(&(&name.0, &name.1));
            // A command's rows are not named for it.
            let commands: Vec<&Suite> = work.suites.iter().filter(|suite| suite.finds_its_rows()).collect();
            earlier.results.retain(|cell| match commands.iter().find(|suite| suite.name == cell.suite) {
                Some(suite) => suite.tests.iter().all(|test| stays(&(cell.suite.clone(), test.name.clone()))),
                None => stays(&(cell.suite.clone(), cell.test.clone())),
            });
            earlier.suites = work.suites.iter().map(Suite::info).collect();
            parts.extend((!earlier.results.is_empty()).then(|| (String::new(), earlier)));
        }
        parts.extend(fresh.map(|fresh| (String::new(), fresh)));
        self.results = (!parts.is_empty()).then(|| merge(parts)).transpose()?;
        Ok(self.results.as_ref())
    }
}

fn files<'a>(work: &'a Work, suite: &'a Suite, test: &'a Test) -> impl Iterator<Item = &'a PathBuf> {
    work.files.iter().chain(&suite.files).chain(&test.files)
}

fn stamps<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Stamps {
    let counts = |path: &PathBuf| {
        path.is_dir() || path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end == *known))
    };
    let stamp = |path: &Path| match (fs::read_dir(path), path.metadata()) {
        (Ok(entries), _) => Stamp::Folder(entries.flatten().map(|entry| entry.path()).filter(counts).collect()),
        (_, Ok(about)) => Stamp::File(about.modified().ok(), about.len()),
        _ => Stamp::Missing,
    };
    paths.into_iter().map(|path| (path.clone(), stamp(path))).collect()
}
