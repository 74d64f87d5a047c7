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

/// The most files to poll in one directory that a command names.
const MOST_FILES: usize = 5000;
/// Build output, which is too large to poll.
const BUILD_DIRS: [&str; 3] = ["target", "node_modules", "__pycache__"];

/// What shows that a path has changed. A directory counts only its subdirectories and data files, since tests may write
/// other files into it.
#[derive(Clone, PartialEq)]
pub enum Stamp {
    File(Option<SystemTime>, u64),
    Dir(BTreeSet<PathBuf>),
    /// A path that a command names: the number of files at or under it, and their latest time.
    Tree(usize, Option<SystemTime>),
    Missing,
}

type Stamps = BTreeMap<PathBuf, Stamp>;

/// The files that each test is read from.
type TestStamps = BTreeMap<RowId, Stamps>;

#[derive(Default)]
pub struct Watcher {
    /// Each test's files, as they were when it last ran.
    tests: TestStamps,
    watched: Stamps,
    /// The paths that commands name, as they were after the last round: a command may write there itself.
    named: Stamps,
    results: Option<Results>,
}

impl Watcher {
    pub fn count_tests(&self) -> usize {
        self.tests.len()
    }

    pub fn has_files(&self) -> bool {
        !self.watched.is_empty()
    }

    /// Makes the next round run every test.
    pub fn forget_tests(&mut self) {
        self.tests.clear();
    }

    /// Call this after the reports are written.
    pub fn watch_named_paths(&mut self, work: &Work) {
        let paths: BTreeSet<_> = work.tests().flat_map(|(suite, test)| named_paths(work, suite, test)).collect();
        self.named = tree_stamps(&paths);
    }

    /// Call this before the files are loaded, so that an edit during the round starts another.
    pub fn begin_round(&mut self) {
        self.watched = stamps(self.watched.keys());
    }

    /// The part of `work` that must run, and the stamps for [`Self::finish_round`]. `named` are the command line's
    /// paths.
    pub fn select_changed(&mut self, work: &Work, named: &[String]) -> (Work, TestStamps) {
        self.watch_files_of(work, named);
        let now_named = tree_stamps(self.named.keys());
        let mut changed = work.clone();
        let mut tests = TestStamps::default();
        changed.retain(|suite, test| {
            let stamp = |file: &PathBuf| Some((file.clone(), self.watched.get(file)?.clone()));
            let now: Stamps = files(work, suite, test).filter_map(stamp).collect();
            let id = RowId::new(&suite.name, &test.name);
            let has_changed = |path: &PathBuf| self.named.get(path) != now_named.get(path);
            let differs = self.tests.get(&id) != Some(&now) || named_paths(work, suite, test).iter().any(has_changed);
            tests.insert(id, now);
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
            let is_current = |id: RowId| self.tests.contains_key(&id) && !rerun.contains(&id);
            // A command's rows are not named after the command.
            let command_of =
                |name: &str| work.suites.iter().find(|suite| suite.has_dynamic_rows() && suite.name == name);
            earlier.results.retain(|cell| match command_of(&cell.suite) {
                Some(suite) => suite.tests.iter().all(|test| is_current(RowId::new(&suite.name, &test.name))),
                None => is_current(cell.row()),
            });
            earlier.suites = work.suites.iter().map(Suite::info).collect();
            parts.extend((!earlier.results.is_empty()).then(|| (String::new(), earlier)));
        }
        parts.extend(fresh.map(|fresh| (String::new(), fresh)));
        self.results = (!parts.is_empty()).then(|| merge(parts)).transpose()?;
        Ok(self.results.as_ref())
    }

    /// Call this after an input error, which may be in a new file that no test is known to use.
    pub fn watch_new_files(&mut self) {
        let inside = |stamp: &Stamp| if let Stamp::Dir(entries) = stamp { entries.clone() } else { BTreeSet::new() };
        let entries: Vec<PathBuf> = self.watched.values().flat_map(inside).collect();
        self.watch(&entries);
        // No test has run, so none can be trusted to be up to date with what its commands name.
        let now_named = tree_stamps(self.named.keys());
        if std::mem::replace(&mut self.named, now_named) != self.named {
            self.forget_tests();
        }
    }

    pub async fn until_change(&self) {
        while stamps(self.watched.keys()) == self.watched && tree_stamps(self.named.keys()) == self.named {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        // An editor saves in several steps.
        tokio::time::sleep(POLL_INTERVAL / 4).await;
    }

    /// Adds the work's files, and the directories in which new ones may appear.
    fn watch_files_of(&mut self, work: &Work, named: &[String]) {
        let mut paths = BTreeSet::new();
        for file in work.tests().flat_map(|(suite, test)| files(work, suite, test)) {
            paths.insert(file.clone());
            paths.extend(file.parent().map(|dir| Path::new(".").join(dir)));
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

fn named_paths(work: &Work, suite: &Suite, test: &Test) -> Vec<PathBuf> {
    let setups = work.setup.steps.iter().chain(&suite.setup);
    setups.flat_map(|setup| setup.named_paths()).chain(test.body.named_paths()).collect()
}

fn tree_stamps<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Stamps {
    let is_watched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || BUILD_DIRS.contains(&&*name))
    };
    let stamp = |path: &PathBuf| {
        let entries = walkdir::WalkDir::new(path).into_iter().filter_entry(is_watched).flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir()).take(MOST_FILES);
        let times: Vec<SystemTime> = files.filter_map(|file| file.path().metadata().ok()?.modified().ok()).collect();
        (path.clone(), Stamp::Tree(times.len(), times.into_iter().max()))
    };
    paths.into_iter().map(stamp).collect()
}

fn stamps<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Stamps {
    paths.into_iter().map(|path| (path.clone(), stamp(path))).collect()
}

fn stamp(path: &Path) -> Stamp {
    let is_watched = |path: &PathBuf| path.is_dir() || Syntax::of(path).is_some();
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => {
            Stamp::Dir(dir_entries(path).unwrap_or_default().into_iter().filter(is_watched).collect())
        }
        Ok(metadata) => Stamp::File(metadata.modified().ok(), metadata.len()),
        Err(_) => Stamp::Missing,
    }
}
