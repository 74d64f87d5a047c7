//! Keeps this machine's directories out of the reports that are published.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    env,
    path::{Path, PathBuf},
};

use crate::results::{Cell, Results};

/// Directories, and the placeholder that replaces each together with its final slash.
struct Roots(BTreeMap<String, &'static str>);

struct LocalPaths {
    all: Roots,
    working: Roots,
    /// Without the likes of `/tmp` and `/app`, which in a message may as well be a container's.
    unambiguous: Roots,
}

/// Paths under the working directory become relative. Others lose the home, the temporary, or their own directory.
pub(super) fn without_local_paths(results: &Results) -> Results {
    LocalPaths::of(results, env::current_dir().ok(), dirs::home_dir(), env::temp_dir()).strip_from(results)
}

impl LocalPaths {
    fn of(results: &Results, working: Option<PathBuf>, home: Option<PathBuf>, temporary: PathBuf) -> Self {
        let mut all = BTreeMap::<String, &'static str>::new();
        for (root, placeholder) in [(Some(temporary), "$TMPDIR/"), (home, "~/"), (working, "")] {
            all.extend(root.as_deref().and_then(as_root).map(|root| (root, placeholder)));
        }
        // The run may have been on another machine.
        let logs = results.clusters.iter().filter_map(|cluster| cluster.logs.as_ref());
        let logs = logs.filter_map(|dir| Path::new(dir).ancestors().nth(2));
        let files = results.results.iter().filter_map(|cell| Some(Path::new(&cell.step.as_ref()?.file)));
        let suites = results.suites.iter().map(|suite| Path::new(&suite.name));
        for path in suites.chain(logs).chain(files) {
            if !all.keys().any(|root| path.starts_with(root)) {
                all.extend(path.parent().and_then(as_root).map(|root| (root, "…/")));
            }
        }
        let roots = |is_wanted: fn(&str, &str) -> bool| {
            let wanted = all.iter().filter(|(root, placeholder)| is_wanted(root, placeholder));
            // A `--filter` has the directory as a regular expression.
            let forms = |root: &String| [root.clone(), regex::escape(root).replace(r"\-", "-")];
            let entries = wanted.flat_map(|(root, placeholder)| forms(root).map(|form| (form, *placeholder)));
            Roots(entries.collect())
        };
        Self {
            all: roots(|_, _| true),
            working: roots(|_, placeholder| placeholder.is_empty()),
            unambiguous: roots(|root, _| root.matches('/').count() > 1),
        }
    }

    fn strip_from(&self, original: &Results) -> Results {
        let suites = self.all.renamed(original.results.iter().map(|cell| &*cell.suite));
        let tests = self.all.renamed(original.results.iter().map(|cell| &*cell.test));
        let rename = |names: &HashMap<&str, String>, name: &str| {
            names.get(name).cloned().unwrap_or_else(|| self.all.strip(name))
        };
        let mut results = original.clone();
        for cell in &mut results.results {
            let names = (rename(&suites, &cell.suite), rename(&tests, &cell.test));
            self.strip_cell(cell);
            (cell.suite, cell.test) = names;
        }
        for suite in &mut results.suites {
            suite.name = rename(&suites, &suite.name);
            suite.description = suite.description.as_deref().map(|text| self.unambiguous.strip(text));
            suite.tests.iter_mut().for_each(|test| test.name = rename(&tests, &test.name));
        }
        results
    }

    fn strip_cell(&self, cell: &mut Cell) {
        cell.suite = self.all.strip(&cell.suite);
        cell.fingerprint = None;
        cell.step.iter_mut().for_each(|step| step.file = self.all.strip(&step.file));
        cell.texts_mut().into_iter().for_each(|text| *text = self.unambiguous.strip(text));
        cell.rerun = cell.rerun.as_deref().and_then(|command| self.portable(command));
        cell.attempts.iter_mut().for_each(|attempt| self.strip_cell(attempt));
    }

    /// `None` if the command needs a path that cannot be shown.
    fn portable(&self, command: &str) -> Option<String> {
        let mut words: Vec<String> = Vec::new();
        for word in shell_words::split(command).ok()? {
            let word = self.working.strip(&word);
            words.push(match words.last() {
                _ if self.all.strip(&word) == word => word,
                Some(flag) if flag == "--out" => "results/rerun".into(),
                _ => return None,
            });
        }
        Some(shell_words::join(words))
    }
}

fn as_root(dir: &Path) -> Option<String> {
    (dir.is_absolute() && dir.parent().is_some()).then(|| dir.display().to_string().trim_end_matches('/').to_owned())
}

impl Roots {
    fn strip(&self, text: &str) -> String {
        let (mut stripped, mut done) = (String::new(), 0);
        for (start, _) in text.match_indices('/') {
            let found = self.match_root(&text[..start], &text[start..]).filter(|_| start >= done);
            let Some((placeholder, rest)) = found else { continue };
            stripped += &text[done..start];
            stripped += match placeholder {
                _ if rest.starts_with('/') => placeholder,
                "" => ".",
                _ => placeholder.trim_end_matches('/'),
            };
            done = text.len() - rest.strip_prefix('/').unwrap_or(rest).len();
        }
        stripped + &text[done..]
    }

    /// If `after` begins with one of the directories, whole: its placeholder, and the text that follows.
    fn match_root<'a>(&self, before: &str, after: &'a str) -> Option<(&'static str, &'a str)> {
        let is_in_name = |character: char| character.is_alphanumeric() || "_.-".contains(character);
        if before.ends_with(|last| is_in_name(last) || "/~".contains(last)) && !before.ends_with("file://") {
            return None;
        }
        // In reverse, a directory comes before its parents.
        let roots = self.0.iter().rev();
        let mut found = roots.filter_map(|(root, placeholder)| Some((*placeholder, after.strip_prefix(root)?)));
        found.find(|(_, rest)| !rest.starts_with(is_in_name) && !rest.starts_with(r"\."))
    }

    /// The new name for each of `names` that changes. Names stay distinct, or one's cells would replace another's.
    fn renamed<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> HashMap<&'a str, String> {
        let mut taken: HashSet<String> = names.clone().map(str::to_owned).collect();
        let mut renamed = HashMap::new();
        for name in names {
            let stripped = self.strip(name);
            if stripped != name && !renamed.contains_key(name) {
                let numbered = (2..).map(|number| format!("{stripped} ({number})"));
                let free = [stripped.clone()].into_iter().chain(numbered).find(|new| taken.insert(new.clone()));
                renamed.extend(free.map(|new| (name, new)));
            }
        }
        renamed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::grid;

    fn stripped(working: &str, edit: impl Fn(&mut Results)) -> Results {
        let mut results = grid(&["1.34.3"], &[("a", "F"), ("a", "P")]);
        results.clusters[0].logs = Some("/builds/7/out/logs/1.34.3".into());
        edit(&mut results);
        LocalPaths::of(&results, Some(working.into()), Some("/home/a.b".into()), "/tmp".into()).strip_from(&results)
    }

    fn message(working: &str, text: &str) -> String {
        let mut results = stripped(working, |results| results.results[0].message = Some(text.into()));
        results.results.remove(0).message.unwrap()
    }

    #[test]
    fn only_whole_directories_are_taken_out() {
        let text = "in /home/a.b/app /home/a.b/b: '/home/a.b/app/a.yaml' /builds/7/out/c /home/a.bc/d /x/home/a.b/e";
        assert_eq!(message("/home/a.b/app", text), "in . ~/b: 'a.yaml' …/out/c /home/a.bc/d /x/home/a.b/e");
    }

    #[test]
    fn a_containers_paths_stay_in_a_message() {
        let text = r#"mountPath: Invalid value: "/tmp": must be unique; expected "/app/config""#;
        assert_eq!(message("/app", text), text);
    }

    #[test]
    fn inputs_of_one_name_in_two_directories_stay_two() {
        let results = stripped("/app", |results| {
            results.suites.push(results.suites[0].clone());
            for (index, name) in ["/srv/old/app", "/srv/new/app"].into_iter().enumerate() {
                (results.suites[index].name, results.results[index].suite) = (name.into(), name.into());
            }
        });
        let sections = results.sections();
        let verdicts = Vec::from_iter(sections.iter().map(|section| (&*section.name, section.score(0).works())));
        assert_eq!(verdicts, [("…/app", Some(false)), ("…/app (2)", Some(true))]);
    }

    #[test]
    fn a_rerun_command_still_runs_or_is_left_out() {
        let rerun = |command: &str| {
            let mut results = stripped("/home/a.b/app", |results| results.results[0].rerun = Some(command.into()));
            results.results.remove(0).rerun
        };
        assert_eq!(
            rerun(r"k check --out /builds/7/out/rerun '--filter=^/home/a\.b/app/c/d$' /home/a.b/app/c").unwrap(),
            "k check --out results/rerun '--filter=^c/d$' c"
        );
        assert_eq!(rerun("k check /home/a.b/charts"), None);
    }
}
