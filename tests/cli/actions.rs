//! Plays the steps of a GitHub workflow on this machine. `run` steps are run as they are written, artifacts and
//! caches are copied, and the Rust toolchain is replaced by a script that installs the binary under test.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use regex::{Captures, Regex};
use serde::Deserialize;

use crate::project::{Output, Project, repository};

pub type Words = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Step {
    id: Option<String>,
    uses: Option<String>,
    #[serde(rename = "if")]
    condition: Option<String>,
    pub run: Option<String>,
    working_directory: Option<String>,
    #[serde(default)]
    with: Words,
    #[serde(default)]
    env: Words,
}

#[derive(Deserialize)]
pub struct Steps {
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
pub struct Action {
    inputs: BTreeMap<String, Words>,
    pub runs: Steps,
}

/// One job's machine.
pub struct Machine<'a> {
    project: &'a Project,
    pub workspace: PathBuf,
    pub temporary: PathBuf,
    /// The values of expressions.
    pub context: Words,
    pub env: Words,
    pub log: String,
}

pub fn read<T: serde::de::DeserializeOwned>(path: &str) -> T {
    serde_saphyr::from_str(&fs::read_to_string(repository(path)).unwrap()).unwrap()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    assert!(Command::new("cp").arg("-r").arg(from.join(".")).arg(to).status().unwrap().success());
}

impl<'a> Machine<'a> {
    pub fn new(project: &'a Project, name: &str, event: &str) -> Self {
        let (workspace, temporary) =
            (project.path(&format!("../{name}/work")), project.path(&format!("../{name}/temp")));
        [&workspace, &temporary]
            .into_iter()
            .for_each(|folder| fs::create_dir_all(folder).unwrap());
        let install = "#!/bin/sh\nwhile [ \"$1\" != --root ]; do shift; done\nmkdir -p \"$2/bin\" && ln -s \"$BUILT\" \"$2/bin\" && echo Compiling with Rust $RUSTUP_TOOLCHAIN";
        for (name, script) in [("cargo", install), ("rustup", "#!/bin/sh")] {
            fs::write(temporary.join(name), script).unwrap();
            fs::set_permissions(temporary.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let text = |path: &Path| path.display().to_string();
        let mut env: Words = [
            ("BUILT", env!("CARGO_BIN_EXE_kubematrix").to_owned()),
            ("PATH", format!("{}:/usr/bin:/bin", temporary.display())),
            ("KUBEMATRIX_SOURCES", "conda-forge".into()),
            ("KUBEMATRIX_CACHE", text(&Project::cache())),
            ("GITHUB_EVENT_NAME", event.into()),
            ("GITHUB_WORKSPACE", text(&workspace)),
            ("GITHUB_ACTION_PATH", text(&repository(""))),
            ("RUNNER_TEMP", text(&temporary)),
            ("RUNNER_OS", "Linux".into()),
            ("RUNNER_ARCH", "X64".into()),
        ]
        .map(|(name, value)| (name.to_owned(), value))
        .into();
        env.extend(
            ["GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"]
                .map(|name| (name.to_owned(), text(&temporary.join(name)))),
        );
        let context = Words::from([("runner.temp".into(), text(&temporary))]);
        Self { project, workspace, temporary, context, env, log: String::new() }
    }

    /// Gives the exit code of the first step that fails.
    pub fn play(&mut self, steps: &[Step]) -> Result<(), i32> {
        let mut outcome = Ok(());
        for step in steps {
            if !self.is_due(step, outcome.is_ok()) {
                continue;
            }
            let with = self.filled(&step.with);
            let own = match (&step.run, step.uses.as_deref().map(|uses| uses.split('@').next().unwrap())) {
                (Some(script), _) => self.run(step, script),
                (_, Some("./")) => self.action(with),
                (_, Some("actions/cache/restore")) => {
                    self.restore(step, &with);
                    Ok(())
                }
                (_, uses) => {
                    self.transfer(uses.unwrap(), &with);
                    Ok(())
                }
            };
            let word = if own.is_ok() { "success" } else { "failure" };
            self.context
                .extend(step.id.iter().map(|id| (format!("steps.{id}.outcome"), word.to_owned())));
            outcome = outcome.and(own);
        }
        outcome
    }

    /// A condition is terms joined by `&&`.
    fn is_due(&self, step: &Step, all_is_well: bool) -> bool {
        let Some(condition) = &step.condition else { return all_is_well };
        let holds = |term: &str| match term.split(' ').collect::<Vec<_>>()[..] {
            ["!cancelled()"] => true,
            [name] => !self.value(name).is_empty(),
            [name, sign @ ("==" | "!="), text] => (self.value(name) == text.trim_matches('\'')) == (sign == "=="),
            _ => panic!("`{term}` cannot be played"),
        };
        let mut terms = condition.trim_start_matches("${{ ").trim_end_matches(" }}").split(" && ");
        (all_is_well || condition.contains("!cancelled()")) && terms.all(holds)
    }

    fn value(&self, name: &str) -> &str {
        self.context.get(name).map_or("", String::as_str)
    }

    fn restore(&mut self, step: &Step, with: &Words) {
        let caches = self.project.path("../caches");
        let exact = Some(caches.join(&with["key"])).filter(|path| path.exists());
        let all = fs::read_dir(&caches).into_iter().flatten().map(Result::unwrap);
        let fits = |name: &str| with.get("restore-keys").is_some_and(|prefix| name.starts_with(prefix));
        let newest = all
            .filter(|entry| fits(entry.file_name().to_str().unwrap()))
            .max_by_key(|entry| entry.metadata().unwrap().modified().unwrap());
        if let Some(saved) = exact.clone().or(newest.map(|entry| entry.path())) {
            copy(&saved, Path::new(&with["path"]));
        }
        if exact.is_some() {
            self.context
                .insert(format!("steps.{}.outputs.cache-hit", step.id.as_ref().unwrap()), "true".into());
        }
    }

    pub fn action(&mut self, with: Words) -> Result<(), i32> {
        let action: Action = read("action.yml");
        assert!(with.keys().all(|key| action.inputs.contains_key(key)));
        for (name, input) in action.inputs {
            self.context
                .insert(format!("inputs.{name}"), with.get(&name).unwrap_or(&input["default"]).clone());
        }
        self.play(&action.runs.steps)
    }

    pub fn transfer(&self, action: &str, with: &Words) {
        let (store, path) = (self.project.path("../artifacts"), || self.workspace.join(&with["path"]));
        match (action, with.get("pattern")) {
            // The user's own cache holds gigabytes.
            ("actions/cache/save", _) if path() == Project::cache() => {}
            ("actions/cache/save", _) => copy(&path(), &self.project.path("../caches").join(&with["key"])),
            ("actions/checkout", _) => copy(&self.project.path(""), &self.workspace),
            ("actions/upload-artifact", _) => copy(&path(), &store.join(&with["name"])),
            ("actions/upload-pages-artifact", _) => copy(&path(), &store.join("github-pages")),
            ("actions/download-artifact", None) => copy(&store.join(&with["name"]), &path()),
            ("actions/download-artifact", Some(pattern)) => {
                let names = fs::read_dir(&store)
                    .unwrap()
                    .map(|entry| entry.unwrap().file_name().into_string().unwrap());
                for name in names.filter(|name| glob::Pattern::new(pattern).unwrap().matches(name)) {
                    copy(&store.join(&name), &path().join(&name));
                }
            }
            _ => panic!("{action} cannot be played"),
        }
    }

    fn run(&mut self, step: &Step, script: &str) -> Result<(), i32> {
        let folder = self.workspace.join(self.fill(step.working_directory.as_deref().unwrap_or(".")));
        let mut bash = self.project.command_for("bash");
        bash.args(["-eo", "pipefail", "-c", script])
            .current_dir(folder)
            .envs(&self.env)
            .envs(self.filled(&step.env));
        let output = Output::of(bash.spawn().unwrap());
        self.log += &format!("{}{}", output.stderr, output.stdout);
        let take = |name| {
            fs::read_to_string(self.temporary.join(name))
                .inspect(|_| fs::remove_file(self.temporary.join(name)).unwrap())
        };
        for (key, value) in take("GITHUB_OUTPUT").unwrap_or_default().lines().filter_map(|line| line.split_once('=')) {
            self.context
                .insert(format!("steps.{}.outputs.{key}", step.id.as_ref().unwrap()), value.to_owned());
        }
        for folder in take("GITHUB_PATH").unwrap_or_default().lines() {
            self.env.insert("PATH".into(), format!("{folder}:{}", self.env["PATH"]));
        }
        output.code.filter(|code| *code != 0).map_or(Ok(()), Err)
    }

    fn fill(&self, text: &str) -> String {
        Regex::new(r"\$\{\{ (.*?) }}")
            .unwrap()
            .replace_all(text, |found: &Captures<'_>| self.value(&found[1]).to_owned())
            .into_owned()
    }

    fn filled(&self, words: &Words) -> Words {
        words.iter().map(|(key, value)| (key.clone(), self.fill(value))).collect()
    }
}
