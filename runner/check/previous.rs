//! Finds the release that `--from` names.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use tokio::process::Command;

use crate::{
    host::{Scratch, run_tool},
    input::{Abort, ChartDependency, ChartFile, InputError, Origin},
    model::{Fault, FaultContext, FaultKind, Problem, from_text},
};

pub(super) const GIT_LIMIT: Duration = Duration::from_secs(300);
pub(super) const FETCH_ALL: &str = "in GitHub Actions, check out with `fetch-depth: 0`";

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
                let hint = format!("a shallow clone may lack it; {FETCH_ALL}");
                checkout.fill().await.map_err(|fault| refuse(fault, &hint))?;
                self.0.push(checkout.clone());
                checkout
            }
        };
        let inner = real.strip_prefix(&checkout.repository).doing("find the input in its repository")?;
        let old = checkout.tree().join(inner);
        share_dependencies(&real, &old).doing("link a chart's dependencies")?;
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

pub(super) fn git(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir);
    git
}

/// `charts/` is seldom committed. What the user has built for the new chart spares the old one a download.
fn share_dependencies(new: &Path, old: &Path) -> std::io::Result<()> {
    let pinned = |chart| ChartFile::locked(chart).unwrap_or_else(|| ChartFile::of(chart).dependencies);
    let is_in_commit = |one: &ChartDependency| matches!(one.origin(), Origin::Local(path) if old.join(path).exists());
    let (mut shared, of_new, present) = (pinned(old), pinned(new), ChartFile::subcharts(old));
    shared.retain(|one| {
        !is_in_commit(one) && of_new.contains(one) && !present.iter().any(|(_, file)| file.name == one.name)
    });
    for (path, file) in ChartFile::subcharts(new) {
        if path.is_file() && shared.iter().any(|one| one.name == file.name) {
            fs::create_dir_all(old.join("charts"))?;
            symlink(&path, old.join("charts").join(path.file_name().unwrap_or_default()))?;
        }
    }
    Ok(())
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
