//! The programs that a project builds.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use tokio::process::Command;

use super::find::is_aside;
use crate::{
    exec::GoPackage,
    host::run_tool,
    model::{Fault, FaultContext},
    starter::shown,
};

const CARGO_LIMIT: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub(super) struct Program {
    /// As an image or a container may be named.
    pub name: String,
    pub shown: String,
    /// Whether it is likelier than the project's other programs to be a controller.
    pub is_likely: bool,
    pub build: Vec<String>,
    pub run: Vec<String>,
}

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<CargoPackage>,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct CargoPackage {
    name: String,
    default_run: Option<String>,
    manifest_path: PathBuf,
    targets: Vec<CargoTarget>,
}

#[derive(Deserialize)]
struct CargoTarget {
    name: String,
    kind: Vec<String>,
}

impl Program {
    pub async fn all(root: &Path, packages: &[GoPackage], warnings: &mut Vec<String>) -> Vec<Self> {
        let mains = packages.iter().filter(|package| package.is_main && !is_aside(&package.dir));
        let mut programs =
            Vec::from_iter(mains.map(Self::of_go).filter(|program| !program.name.starts_with("kubectl-")));
        if root.join("Cargo.toml").is_file() {
            match Self::of_cargo(root).await {
                Ok(more) => programs.extend(more),
                Err(fault) => warnings.push(format!("Cargo's programs are left out: {fault}")),
            }
        }
        programs
    }

    fn of_go(package: &GoPackage) -> Self {
        let (path, binary) = (package.pattern(), "${{ bin }}/manager");
        Self {
            name: package.dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            is_likely: package.has_informers,
            build: ["go", "build", "-o", binary, &path].map(str::to_owned).into(),
            run: vec![binary.to_owned()],
            shown: format!("the Go package {path}"),
        }
    }

    async fn of_cargo(root: &Path) -> Result<Vec<Self>, Fault> {
        let mut cargo = Command::new("cargo");
        let output =
            run_tool(cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(root), CARGO_LIMIT)
                .await?;
        let Workspace { packages, workspace_root } =
            serde_json::from_str(&output).doing("read what `cargo metadata` printed")?;
        let mut programs = Vec::new();
        let locked = workspace_root.join("Cargo.lock").is_file().then_some("--locked");
        for CargoPackage { name: package, default_run, manifest_path, targets } in packages {
            let dir = manifest_path
                .parent()
                .and_then(|dir| pathdiff::diff_paths(dir, root.canonicalize().ok()?));
            let dir = shown(&dir.unwrap_or_default());
            for CargoTarget { name, .. } in targets.into_iter().filter(|target| target.kind == ["bin"]) {
                let build = ["cargo", "install", "--debug", "--path", &dir, "--bin", &name, "--root", "${{ bin }}"];
                programs.push(Self {
                    is_likely: default_run.as_ref().unwrap_or(&package) == &name,
                    build: build.into_iter().chain(locked).map(str::to_owned).collect(),
                    run: vec![format!("${{{{ bin }}}}/bin/{name}")],
                    shown: format!("the Rust program {name}"),
                    name,
                });
            }
        }
        Ok(programs)
    }
}
