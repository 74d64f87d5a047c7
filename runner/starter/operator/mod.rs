//! An operator: what the project deploys, which program its Deployment runs, and the tests that it has.

mod bundle;
mod dockerfile;
mod envtest;
mod find;
mod manager;
mod program;
mod samples;

use std::path::{Path, PathBuf};

use self::{bundle::Bundle, dockerfile::Dockerfile, manager::Manager, program::Program};
use super::{Starter, shown};
use crate::{exec::go_packages, input::Abort, install::PackageLoader};

const STAND_INS: &str = "stand-in-crds.yaml";

#[derive(Default)]
pub(super) struct Operator {
    /// Parts of the matrix file.
    pub sections: Vec<String>,
    pub suite: Option<String>,
}

impl Operator {
    /// Adds to `starter` what it found, and what it could not work out. `files` are the project's YAML and JSON files.
    pub async fn at(
        root: &Path,
        files: &[PathBuf],
        loader: &mut PackageLoader<'_, '_>,
        starter: &mut Starter,
    ) -> Result<Self, Abort> {
        let mut operator = Self::default();
        let has_module = root.join("go.mod").is_file();
        let packages = if has_module { go_packages(root, &["./..."]).await } else { Ok(Vec::new()) };
        let packages = packages
            .inspect_err(|fault| starter.warnings.push(format!("Go's packages are left out: {fault}")))
            .unwrap_or_default();
        let dockerfile = Dockerfile::read(root);
        let programs = Program::all(root, &packages, &mut starter.warnings).await;
        if has_module || !programs.is_empty() || dockerfile.is_some() {
            let bundle = find::best_bundle(root, files, loader, &mut starter.warnings).await?;
            if let Some(bundle) = bundle {
                operator.add_manager(&bundle, &programs, dockerfile.as_ref(), (root, files), starter);
            }
        }
        operator.sections.extend(envtest::commands(root, &packages, starter));
        Ok(operator)
    }

    fn add_manager(
        &mut self,
        bundle: &Bundle,
        programs: &[Program],
        dockerfile: Option<&Dockerfile>,
        (root, files): (&Path, &[PathBuf]),
        starter: &mut Starter,
    ) {
        let path = shown(&bundle.source.path);
        let managers = match Manager::all(root, bundle, programs, dockerfile, &mut starter.warnings) {
            Ok(managers) => managers,
            Err(problem) => {
                starter
                    .warnings
                    .push(format!("the operator in {path} is left out: {}", problem.one_line()));
                return;
            }
        };
        let mut setup = "setup:\n".to_owned();
        if let Some(stand_ins) = bundle.stand_in_crds(&mut starter.warnings) {
            starter.files.push((STAND_INS.into(), stand_ins));
            setup += &format!("  - install: {STAND_INS}\n");
        }
        setup += &bundle.install_step(&managers);
        for manager in &managers {
            starter
                .found
                .push(format!("the Deployment {} in {path}, which runs {}", manager.deployment, manager.program.shown));
            setup += &bundle.account_steps(manager, &mut starter.warnings);
            setup += &manager.start_step();
        }
        self.sections.push(setup);
        self.suite = Some(samples::suite(root, files, bundle, &managers, &mut starter.warnings));
    }
}
