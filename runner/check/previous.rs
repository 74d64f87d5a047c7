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
use tokio::process::Command;

use crate::{
    host::{Scratch, run_tool},
    input::{Abort, CHART_FILE, Document, InputError},
    model::{Fault, FaultContext, FaultKind, Problem, from_text},
};

/// Charts that depend on each other would never end.
const DEEPEST_DEPENDENCY: usize = 8;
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
        link_dependencies(&checkout, &real, &old, 0).doing("link a chart's dependencies")?;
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

/// `helm dependency build` fills `charts/`, which is seldom committed. The old chart gets a `file://` dependency from its own
/// commit, and any other from the new chart, if that asks for the very same.
fn link_dependencies(checkout: &Checkout, new: &Path, old: &Path, depth: usize) -> std::io::Result<()> {
    let archives = |chart: &Path, name: &str| {
        let is_it = |file: &PathBuf| {
            let version = file
                .file_name()
                .and_then(|file| file.to_str()?.strip_prefix(name)?.strip_prefix('-')?.strip_suffix(".tgz"));
            version.is_some_and(|version| version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()))
        };
        Vec::from_iter(
            fs::read_dir(chart.join("charts"))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .filter(is_it),
        )
    };
    let (charts, of_new) = (old.join("charts"), dependencies(new));
    for dependency in dependencies(old).into_iter().filter(|_| depth < DEEPEST_DEPENDENCY) {
        let Dependency { name, repository, .. } = &dependency;
        let local = repository.as_deref().and_then(|url| url.strip_prefix("file://")).and_then(|path| {
            let inner = Path::new(path).strip_prefix(&checkout.repository);
            let own = inner
                .map_or_else(|_| old.join(path), |inner| checkout.tree().join(inner))
                .canonicalize()
                .ok()?;
            own.starts_with(checkout.tree().canonicalize().ok()?).then_some((path, own))
        });
        let links = match local {
            _ if name.contains('/') || charts.join(name).exists() || !archives(old, name).is_empty() => continue,
            Some((path, own)) => {
                link_dependencies(checkout, &new.join(path), &own, depth + 1)?;
                vec![(charts.join(name), own)]
            }
            None if of_new.contains(&dependency) => archives(new, name)
                .into_iter()
                .map(|file| (charts.join(file.file_name().unwrap_or_default()), file))
                .collect(),
            None => continue,
        };
        for (link, target) in links {
            fs::create_dir_all(&charts)?;
            symlink(target, link)?;
        }
    }
    Ok(())
}

#[derive(PartialEq, Deserialize)]
struct Dependency {
    name: String,
    version: Option<serde_json::Value>,
    repository: Option<String>,
}

fn dependencies(chart: &Path) -> Vec<Dependency> {
    #[derive(Deserialize)]
    struct Listing {
        dependencies: Vec<Dependency>,
    }
    let files = ["Chart.lock", "requirements.lock", "requirements.yaml", CHART_FILE].map(|name| chart.join(name));
    let listing = files
        .iter()
        .find(|file| file.is_file())
        .and_then(|file| Document::read(file).ok()?.parse::<Listing>().ok()?);
    listing.map(|listing| listing.dependencies).unwrap_or_default()
}
