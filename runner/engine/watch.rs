//! `run --watch`: which tests to run again after an edit, and the table that the rounds add up to.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::{
    input::{MATRIX_FILES, Syntax, dir_entries},
    model::Problem,
    plan::Work,
    results::{Results, RowId, merge},
    suite::{Suite, Test},
};

/// Polling, unlike a file system's notifications, works the same for every editor and every mount.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A file by its time and length. A directory by its subdirectories and data files, since tests may write others into
/// it.
#[derive(Clone, PartialEq)]
enum Stamp {
    File(Option<SystemTime>, u64),
    Dir(BTreeSet<PathBuf>),
    Missing,
}

type Stamps = BTreeMap<PathBuf, Stamp>;

/// What each test is read from.
#[derive(Default)]
pub struct TestStamps(BTreeMap<RowId, Stamps>);

#[derive(Default)]
pub struct Watcher {
    /// As they were when each test last ran.
    tests: TestStamps,
    watched: Stamps,
    results: Option<Results>,
}

impl Watcher {
    pub fn count_tests(&self) -> usize {
        self.tests.0.len()
    }

    pub fn has_files(&self) -> bool {
        !self.watched.is_empty()
    }

    /// Comes before the files are loaded, so that an edit during the round starts another.
    pub fn begin_round(&mut self) {
        self.watched = stamps(self.watched.keys());
    }

    /// The part of `work` that must run, and the stamps for [`Self::finish_round`]. `named` are the paths that were
    /// given.
    pub fn select_changed(&mut self, work: &Work, named: &[String]) -> (Work, TestStamps) {
        self.watch_files_of(work, named);
        let mut changed = work.clone();
        let mut tests = TestStamps::default();
        changed.retain(|suite, test| {
            let stamp = |file: &PathBuf| Some((file.clone(), self.watched.get(file)?.clone()));
            let now: Stamps = files(work, suite, test).filter_map(stamp).collect();
            let id = RowId::new(&suite.name, &test.name);
            let differs = self.tests.0.get(&id) != Some(&now);
            tests.0.insert(id, now);
            differs
        });
        (changed, tests)
    }

    /// Gives the fresh cells, with the earlier ones of the tests that still exist and did not run again.
    pub fn finish_round(
        &mut self,
        work: &Work,
        tests: TestStamps,
        fresh: Option<Results>,
    ) -> Result<Option<&Results>, Problem> {
        self.tests = tests;
        let mut parts = Vec::new();
        if let Some(mut earlier) = self.results.take() {
            let rerun_suites = fresh.iter().flat_map(|fresh| &fresh.suites);
            let rerun: BTreeSet<RowId> = rerun_suites
                .flat_map(|suite| suite.tests.iter().map(|test| RowId::new(&suite.name, &test.name)))
                .collect();
            let stays = |id: RowId| self.tests.0.contains_key(&id) && !rerun.contains(&id);
            // A command's rows are not named for it.
            let commands: Vec<&Suite> = work.suites.iter().filter(|suite| suite.finds_its_rows()).collect();
            earlier
                .results
                .retain(|cell| match commands.iter().find(|suite| suite.name == cell.suite) {
                    Some(suite) => suite.tests.iter().all(|test| stays(RowId::new(&suite.name, &test.name))),
                    None => stays(cell.row()),
                });
            earlier.suites = work.suites.iter().map(Suite::info).collect();
            parts.extend((!earlier.results.is_empty()).then(|| (String::new(), earlier)));
        }
        parts.extend(fresh.map(|fresh| (String::new(), fresh)));
        self.results = (!parts.is_empty()).then(|| merge(parts)).transpose()?;
        Ok(self.results.as_ref())
    }

    /// After a mistake in a file: that may be a new one, which no test is known to use.
    pub fn watch_new_files(&mut self) {
        let inside = |stamp: &Stamp| if let Stamp::Dir(entries) = stamp { entries.clone() } else { BTreeSet::new() };
        let entries: Vec<PathBuf> = self.watched.values().flat_map(inside).collect();
        self.watch(&entries);
    }

    pub async fn until_change(&self) {
        while stamps(self.watched.keys()) == self.watched {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        // An editor saves in several steps.
        tokio::time::sleep(POLL_INTERVAL / 4).await;
    }

    /// Adds the work's files, and the directories in which new ones may appear.
    fn watch_files_of(&mut self, work: &Work, named: &[String]) {
        let mut paths = BTreeSet::new();
        for suite in &work.suites {
            for file in suite.tests.iter().flat_map(|test| files(work, suite, test)) {
                paths.insert(file.clone());
                paths.extend(file.parent().map(|dir| Path::new(".").join(dir)));
            }
        }
        paths.extend(named.iter().map(PathBuf::from).chain(MATRIX_FILES.map(PathBuf::from)));
        self.watch(&paths);
    }

    fn watch<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        for (path, stamp) in stamps(paths) {
            self.watched.entry(path).or_insert(stamp);
        }
    }
}

fn files<'a>(work: &'a Work, suite: &'a Suite, test: &'a Test) -> impl Iterator<Item = &'a PathBuf> {
    work.setup.files.iter().chain(&suite.files).chain(&test.files)
}

fn stamps<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Stamps {
    paths.into_iter().map(|path| (path.clone(), stamp(path))).collect()
}

fn stamp(path: &Path) -> Stamp {
    let counts = |path: &PathBuf| path.is_dir() || Syntax::of(path).is_some();
    match path.metadata() {
        Ok(about) if about.is_dir() => {
            Stamp::Dir(dir_entries(path).unwrap_or_default().into_iter().filter(counts).collect())
        }
        Ok(about) => Stamp::File(about.modified().ok(), about.len()),
        Err(_) => Stamp::Missing,
    }
}
