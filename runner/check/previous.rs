//! Finds the release that `--from` names.

use std::{
    fmt, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use crate::{
    host::{Scratch, run_tool},
    input::{Abort, CHART_FILE, Document, InputError},
    model::{Doing, Fault, FaultKind, Problem, from_text},
};

const GIT_LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Previous {
    Path(PathBuf),
    /// The input's own path, at that commit.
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

impl fmt::Display for Previous {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Git(reference) => write!(f, "git:{reference}"),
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
        let repository = PathBuf::from(
            top.map_err(|fault| refuse(fault, "the input must be in a git repository"))?
                .trim_end_matches('\n'),
        );
        let checkout = match self.0.iter().find(|known| known.repository == repository && known.reference == reference)
        {
            Some(known) => known.clone(),
            None => {
                let checkout = Checkout { repository, reference: reference.to_owned(), dir: Scratch::new()? };
                let hint = "a shallow clone may lack it; in GitHub Actions, check out with `fetch-depth: 0`";
                checkout.fill().await.map_err(|fault| refuse(fault, hint))?;
                let checkout = Arc::new(checkout);
                self.0.push(checkout.clone());
                checkout
            }
        };
        let old = checkout
            .tree()
            .join(real.strip_prefix(&checkout.repository).doing("find the input in its repository")?);
        lend_dependencies(&real, &old).doing("link a chart's dependencies")?;
        Ok((old, checkout))
    }
}

impl Checkout {
    fn tree(&self) -> PathBuf {
        self.dir.path().join("tree")
    }

    /// Through an index of its own, so that the repository stays as it is. `git archive` may leave files out.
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

    /// `text` without this machine's temporary paths.
    pub fn shown(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.tree().display()), &format!("git:{}:", self.reference))
    }
}

fn git(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(dir);
    git
}

/// `helm dependency build` fills `charts/`, which is seldom committed. The old chart can have the new one's if it asks
/// for the very same.
fn lend_dependencies(new: &Path, old: &Path) -> std::io::Result<()> {
    #[derive(PartialEq, Deserialize)]
    struct Listing {
        #[serde(default)]
        dependencies: Vec<Value>,
    }
    let listing = |chart: &Path| {
        let file = ["Chart.lock", CHART_FILE]
            .iter()
            .map(|name| chart.join(name))
            .find(|file| file.is_file())?;
        Document::read(&file).ok()?.parse::<Listing>().ok()?
    };
    if listing(new).is_none() || listing(new) != listing(old) {
        return Ok(());
    }
    for entry in fs::read_dir(new.join("charts")).into_iter().flatten() {
        let entry = entry?;
        let link = old.join("charts").join(entry.file_name());
        if entry.path().extension().is_some_and(|extension| extension == "tgz") && !link.exists() {
            fs::create_dir_all(old.join("charts"))?;
            symlink(entry.path(), link)?;
        }
    }
    Ok(())
}
