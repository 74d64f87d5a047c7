//! What `init` writes: a `matrix.yaml` that runs what the project has.

mod charts;
mod operator;

use std::path::{Path, PathBuf};

use itertools::Itertools;

use self::{charts::Charts, operator::Operator};
use crate::{
    chainsaw::is_chainsaw,
    input::{Abort, data_files_where},
    install::PackageLoader,
    kuttl::{has_test_suite, is_kuttl},
};

const VERSIONS: &str = "# One column for each minor from 1.30 on; `supported` gives the newest three. `kubematrix versions` lists them all.\nversions: \">=1.30\"\n";
/// Other people's files, and what builds write.
const FOREIGN_DIRS: [&str; 5] = ["vendor", "node_modules", "target", "testdata", "dist"];

#[derive(Default)]
pub struct Starter {
    /// Each path is from the project's directory, and `matrix.yaml` comes first.
    pub files: Vec<(PathBuf, String)>,
    /// What was recognised.
    pub found: Vec<String>,
    /// What the user must still do.
    pub warnings: Vec<String>,
    /// The subcommands that run what was found.
    pub commands: Vec<&'static str>,
}

impl Starter {
    pub async fn for_project(dir: &Path, loader: &mut PackageLoader<'_, '_>) -> Result<Self, Abort> {
        let root = Path::new(".").join(dir);
        let is_own = |path: &Path| !FOREIGN_DIRS.iter().any(|name| path.ends_with(name)) && !path.is_symlink();
        // A directory that cannot be read is no reason to write nothing.
        let files = data_files_where(&root, is_own).unwrap_or_default();
        let inside = |path: &Path| shown(path.strip_prefix(&root).unwrap_or(path));

        let mut starter = Self::default();
        let Operator { sections, suite } = Operator::at(&root, &files, loader, &mut starter).await?;
        let mut suites = Vec::from_iter(suite.map(|suite| starter.add_suite("operator", suite)));
        for (tool, paths) in [("KUTTL", kuttl_paths(&files)), ("Chainsaw", chainsaw_paths(&root, &files))] {
            let paths: Vec<String> = paths.iter().map(|path| inside(path)).collect();
            starter.found.extend(paths.iter().map(|path| format!("{tool} tests in {path}")));
            suites.extend(paths);
        }
        let charts = Charts::of(&root, &files)?;
        let checks = charts.section();
        if checks.is_some() {
            starter.found.extend(charts.found);
            starter.warnings.extend(charts.warnings);
        }

        if starter.found.is_empty() {
            starter.add_suite("example", include_str!("example.yaml").to_owned());
            suites.push("suites".to_owned());
        }
        let mut matrix = VERSIONS.to_owned();
        if !suites.is_empty() || !sections.is_empty() {
            starter.commands.push("run");
            if !starter.found.is_empty() {
                matrix += "# A simulated node, so that workloads get ready. No container runs.\nnodes: 1\n";
            }
            matrix += &format!("suites: {}\n", list(&suites));
        }
        matrix.extend(sections);
        if let Some(checks) = checks {
            starter.commands.push("check");
            matrix += &checks;
        }
        starter.files.insert(0, ("matrix.yaml".into(), matrix));
        Ok(starter)
    }

    /// Returns the suite's path.
    fn add_suite(&mut self, name: &str, text: String) -> String {
        let path = format!("suites/{name}.yaml");
        self.files.push((path.clone().into(), text));
        path
    }
}

/// Each TestSuite; or else the directories that hold cases.
fn kuttl_paths(files: &[PathBuf]) -> Vec<PathBuf> {
    let is_config = |file: &&PathBuf| file.file_stem().is_some_and(|stem| stem == "kuttl-test");
    let configs: Vec<PathBuf> = files.iter().filter(is_config).cloned().collect();
    if !configs.is_empty() || files.iter().any(|file| is_chainsaw(file)) {
        return configs;
    }
    let is_assert = |file: &&PathBuf| file.to_string_lossy().ends_with("-assert.yaml");
    let dirs = files.iter().filter(is_assert).filter_map(|file| file.parent()?.parent());
    dirs.sorted().dedup().filter(|dir| is_kuttl(dir)).map(Path::to_owned).collect()
}

/// For each top-level directory, the deepest one that has all its tests.
fn chainsaw_paths(root: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    let is_test = |file: &&PathBuf| file.file_stem().is_some_and(|stem| stem == "chainsaw-test");
    let mut paths = Vec::<PathBuf>::new();
    let test_dirs = files.iter().filter(is_test).filter_map(|file| file.parent());
    for dir in test_dirs.filter(|dir| !has_test_suite(dir)) {
        let is_inside = |path: &&Path| path.starts_with(root) && *path != root;
        // A test that is later added beside this one should be found too.
        let dir = dir.parent().filter(is_inside).unwrap_or(dir);
        let shared = |path: &Path| dir.ancestors().find(|above| path.starts_with(above)).filter(is_inside);
        match paths.iter_mut().find_map(|path| Some((shared(path)?, path))) {
            Some((above, path)) => *path = above.to_owned(),
            None => paths.push(dir.to_owned()),
        }
    }
    paths
}

fn shown(path: &Path) -> String {
    if path == Path::new("") { ".".to_owned() } else { path.display().to_string() }
}

/// `text` as YAML, in quotes unless it is plainly a name or a path.
fn scalar(text: &str) -> String {
    let is_plain = text.contains(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-=".contains(c))
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&&*text.to_lowercase());
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

fn list(items: &[impl AsRef<str>]) -> String {
    format!("[{}]", items.iter().map(|item| scalar(item.as_ref())).join(", "))
}
