//! Finds the release that `--from` names.

use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use lazy_regex::regex_is_match;
use serde::Deserialize;
use tokio::process::Command;

use crate::{
    host::{Scratch, run_tool},
    input::{Abort, CHART_FILE, Document, InputError},
    model::{Fault, FaultContext, FaultKind, Problem, from_text},
};

/// Charts that depend on each other would never end.
const DEEPEST_DEPENDENCY: usize = 8;
const GIT_LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, PartialEq, Eq, derive_more::Display)]
pub enum Previous {
    #[display("{}", _0.display())]
    Path(PathBuf),
    /// The input's own path, at that commit.
    #[display("git:{_0}")]
    Git(String),
}

/// The commits that have been checked out so far.
#[derive(Default)]
pub(super) struct Checkouts(Vec<Arc<Checkout>>);

pub(super) struct Checkout {
    repository: PathBuf,
    reference: String,
    dir: Scratch,
}

impl FromStr for Previous {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match text.strip_prefix("git:") {
            None => Ok(Self::Path(text.into())),
            Some(reference) if reference.is_empty() || reference.starts_with('-') => {
                Err(Problem::new(format!("`{text}` names no commit")).hint("such as git:v1.2.0 or git:origin/main"))
            }
            Some(reference) => Ok(Self::Git(reference.to_owned())),
        }
    }
}

from_text!(Previous, {"type": "string", "examples": ["git:v1.2.0", "../previous"]});

impl Checkouts {
    /// Where `path` is as of `reference`. The whole tree is checked out, since a kustomization may refer to any of it.
    pub async fn locate(&mut self, reference: &str, path: &Path) -> Result<(PathBuf, Arc<Checkout>), Abort> {
        let refuse = |fault: Fault, hint: &str| match fault.kind {
            FaultKind::Exited => {
                InputError::about(format!("git:{reference}"), Problem::new(fault.message).hint(hint)).into()
            }
            _ => Abort::Fault(fault),
        };
        let real = path.canonicalize().map_err(|cause| InputError::unreadable(path, &cause))?;
        let dir = if real.is_dir() { &real } else { real.parent().unwrap_or(&real) };
        let top = run_tool(git(dir).args(["rev-parse", "--show-toplevel"]), GIT_LIMIT).await;
        let top = top.map_err(|fault| refuse(fault, "the input must be in a git repository"))?;
        let repository = PathBuf::from(top.trim_end_matches('\n'));
        let checkout = match self.0.iter().find(|one| one.repository == repository && one.reference == reference) {
            Some(known) => known.clone(),
            None => {
                let checkout = Arc::new(Checkout { repository, reference: reference.to_owned(), dir: Scratch::new()? });
                let hint = "a shallow clone may lack it; in GitHub Actions, check out with `fetch-depth: 0`";
                checkout.fill().await.map_err(|fault| refuse(fault, hint))?;
                self.0.push(checkout.clone());
                checkout
            }
        };
        let inner = real.strip_prefix(&checkout.repository).doing("find the input in its repository")?;
        let old = checkout.tree().join(inner);
        link_dependencies(&checkout, &real, &old, 0).doing("link a chart's dependencies")?;
        Ok((old, checkout))
    }
}

impl Checkout {
    fn tree(&self) -> PathBuf {
        self.dir.path().join("tree")
    }

    /// Checks out through a separate index, so that the repository stays as it is. `git archive` may leave files out.
    async fn fill(&self) -> Result<(), Fault> {
        fs::create_dir(self.tree()).doing("make a directory for a commit")?;
        let commit = format!("{}^{{commit}}", self.reference);
        for arguments in [&["read-tree", &commit][..], &["checkout-index", "--all"]] {
            let mut git = git(&self.repository);
            git.env("GIT_INDEX_FILE", self.dir.path().join("index")).env("GIT_WORK_TREE", self.tree());
            run_tool(git.args(arguments), GIT_LIMIT).await?;
        }
        Ok(())
    }
}

/// `text` with `git:REF:` in place of the checkout's temporary directory.
pub(super) fn shown(checkout: Option<&Checkout>, text: &str) -> String {
    let Some(checkout) = checkout else { return text.to_owned() };
    text.replace(&format!("{}/", checkout.tree().display()), &format!("git:{}:", checkout.reference))
}

fn git(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir);
    git
}

/// `helm dependency build` fills `charts/`, which is seldom committed. The old chart gets a `file://` dependency from its own
/// commit, and any other from the new chart, if that has the same dependency.
fn link_dependencies(checkout: &Checkout, new: &Path, old: &Path, depth: usize) -> std::io::Result<()> {
    let (charts, of_new) = (old.join("charts"), dependencies(new));
    for dependency in dependencies(old).into_iter().filter(|_| depth < DEEPEST_DEPENDENCY) {
        let ChartDependency { name, repository, .. } = &dependency;
        let local = repository.as_deref().and_then(|url| url.strip_prefix("file://")).and_then(|path| {
            let inner = Path::new(path).strip_prefix(&checkout.repository);
            let own = inner.map_or_else(|_| old.join(path), |inner| checkout.tree().join(inner));
            let own = own.canonicalize().ok()?;
            own.starts_with(checkout.tree().canonicalize().ok()?).then_some((path, own))
        });
        let link =
            |name: &OsStr, target: &Path| fs::create_dir_all(&charts).and_then(|()| symlink(target, charts.join(name)));
        if name.contains('/') || charts.join(name).exists() || !archives(old, name).is_empty() {
            continue;
        }
        if let Some((path, own)) = local {
            link_dependencies(checkout, &new.join(path), &own, depth + 1)?;
            link(name.as_ref(), &own)?;
        } else if of_new.contains(&dependency) {
            for file in archives(new, name) {
                link(file.file_name().unwrap_or_default(), &file)?;
            }
        }
    }
    Ok(())
}

/// The files `charts/NAME-VERSION.tgz` of a chart.
fn archives(chart: &Path, name: &str) -> Vec<PathBuf> {
    let is_archive = |file: &PathBuf| {
        let version = file.file_name().and_then(|file| file.to_str()?.strip_prefix(name));
        version.is_some_and(|version| regex_is_match!(r"(?s)^-v*[0-9].*\.tgz$", version))
    };
    let entries = fs::read_dir(chart.join("charts")).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(is_archive).collect()
}

#[derive(PartialEq, Deserialize)]
struct ChartDependency {
    name: String,
    version: Option<serde_json::Value>,
    repository: Option<String>,
}

fn dependencies(chart: &Path) -> Vec<ChartDependency> {
    #[derive(Deserialize)]
    struct Listing {
        dependencies: Vec<ChartDependency>,
    }
    let files = ["Chart.lock", "requirements.lock", "requirements.yaml", CHART_FILE].map(|name| chart.join(name));
    let file = files.iter().find(|file| file.is_file());
    let listing = file.and_then(|file| Document::read(file).ok()?.parse::<Listing>().ok()?);
    listing.map(|listing| listing.dependencies).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_is_a_path_or_a_commit_that_git_cannot_take_for_a_flag() {
        let table = [
            ("../git:old", Some(Previous::Path("../git:old".into()))),
            ("git:origin/main", Some(Previous::Git("origin/main".into()))),
            ("git:", None),
            ("git:--all", None),
        ];
        for (text, expected) in table {
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }
}
