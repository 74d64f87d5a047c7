//! Keeps this machine's directories out of the reports that are published.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use regex::{Captures, Regex};

use crate::results::{Cell, Results};

/// Directories, and what stands for each and its final slash.
struct Roots(BTreeMap<String, String>);

/// Paths under the working directory become relative. Others lose the home, the temporary, or their own directory.
pub(super) fn without_local_paths(results: &Results) -> Cow<'_, Results> {
    let roots = Roots::of(results, env::current_dir().ok(), dirs::home_dir(), env::temp_dir());
    roots.strip_from(results).map_or(Cow::Borrowed(results), Cow::Owned)
}

impl Roots {
    fn of(results: &Results, working: Option<PathBuf>, home: Option<PathBuf>, temporary: PathBuf) -> Self {
        let mut roots = Self(BTreeMap::new());
        for (root, stand_in) in [(Some(temporary), "$TMPDIR/"), (home, "~/"), (working, "")] {
            root.iter().for_each(|root| roots.add(root, stand_in));
        }
        // The run may have been on another machine.
        let logs = results
            .clusters
            .iter()
            .filter_map(|cluster| Path::new(cluster.logs.as_ref()?).ancestors().nth(2));
        let files = results.results.iter().filter_map(|cell| Some(Path::new(&cell.step.as_ref()?.file)));
        let suites = results.suites.iter().map(|suite| Path::new(&suite.name));
        for path in suites.chain(logs).chain(files) {
            if !roots.0.keys().any(|root| path.starts_with(root)) {
                path.parent().iter().for_each(|parent| roots.add(parent, "…/"));
            }
        }
        roots
    }

    fn add(&mut self, root: &Path, stand_in: &str) {
        if root.is_absolute() && root.parent().is_some() {
            self.0
                .insert(root.display().to_string().trim_end_matches('/').to_owned(), stand_in.to_owned());
        }
    }

    fn strip_from(&self, results: &Results) -> Option<Results> {
        // In reverse, a directory comes before its parents.
        let roots = Vec::from_iter(self.0.keys().rev().map(|root| regex::escape(root)));
        let pattern = Regex::new(&format!(r"(^|[^\w./~-]|file://)({})(/|$|[^\w.-])", roots.join("|"))).ok();
        let pattern = pattern.filter(|_| !roots.is_empty())?;
        let replacement = |found: &Captures<'_>| match (self.0.get(&found[2]).map_or("", String::as_str), &found[3]) {
            (stand_in, "/") => format!("{}{stand_in}", &found[1]),
            ("", after) => format!("{}.{after}", &found[1]),
            (stand_in, after) => format!("{}{}{after}", &found[1], stand_in.trim_end_matches('/')),
        };
        let strip = |text: &mut String| {
            if let Cow::Owned(stripped) = pattern.replace_all(text, replacement) {
                *text = stripped;
            }
        };
        let mut results = results.clone();
        results.results.iter_mut().for_each(|cell| strip_cell(cell, &strip));
        for suite in &mut results.suites {
            let tests = suite.tests.iter_mut().map(|test| &mut test.name);
            tests.chain([&mut suite.name]).chain(&mut suite.description).for_each(strip);
        }
        Some(results)
    }
}

fn strip_cell(cell: &mut Cell, strip: &impl Fn(&mut String)) {
    cell.texts_mut().into_iter().for_each(strip);
    [&mut cell.suite].into_iter().chain(&mut cell.rerun).for_each(strip);
    cell.attempts.iter_mut().for_each(|attempt| strip_cell(attempt, strip));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn only_whole_directories_are_taken_out() {
        let mut results = sample::with_text("a", 0);
        results.clusters[0].logs = Some("/builds/7/out/logs/1.34.3".into());
        let text =
            "in /home/me/app: '/home/me/app/a.yaml' /home/me/b /tmp/c --out=/builds/7/out/rerun /home/meg/d /x/tmp/e";
        results.results[0].message = Some(text.into());
        let roots = Roots::of(&results, Some("/home/me/app".into()), Some("/home/me".into()), "/tmp".into());
        assert_eq!(
            roots.strip_from(&results).unwrap().results[0].message.as_deref().unwrap(),
            "in .: 'a.yaml' ~/b $TMPDIR/c --out=…/out/rerun /home/meg/d /x/tmp/e"
        );
    }
}
