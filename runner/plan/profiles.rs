//! Which profiles the flags and the matrix file ask for.

use std::{path::Path, sync::Arc};

use crate::{
    cluster::ProfileDefinition,
    input::InputError,
    model::{DEFAULT_PROFILE, Problem, ProviderKind, Version},
    project::{ClusterEntry, Project},
};

/// One of the profiles that a set of columns is there for.
#[derive(Clone, Default)]
pub(super) struct ChosenProfile {
    /// `None` for `default`.
    pub definition: Option<Arc<ProfileDefinition>>,
    /// The value of `--profile` that selects it, unless nothing chose any profile.
    pub flag: Option<String>,
}

impl ChosenProfile {
    /// A misspelt name would leave its check out of every run.
    pub fn check_names_of_checks(project: &Project) -> Result<(), Box<InputError>> {
        let catalog = project.profile_catalog();
        for spec in project.profiles_of_checks() {
            let in_file = |problem: Problem| InputError::about("`profiles` of a check in matrix.yaml", problem);
            catalog.check_names(spec, project.dir()).map_err(in_file)?;
            catalog.load(spec, project.dir())?;
        }
        Ok(())
    }

    /// Those of the command line, or else of the entry, or else of the file.
    pub fn all(
        project: &Project,
        flags: &[String],
        entry: Option<&ClusterEntry>,
    ) -> Result<Vec<Self>, Box<InputError>> {
        let listed = entry.and_then(|entry| entry.profiles.as_ref()).or(project.file.profiles.as_ref());
        let (specs, dir, at) = match listed {
            _ if !flags.is_empty() => (flags, Path::new(""), None),
            Some(listed) if !listed.0.is_empty() => (&listed.0[..], project.dir(), Some(listed.at)),
            _ => return Ok(vec![Self::default()]),
        };
        let catalog = project.profile_catalog();
        let mut all: Vec<Self> = Vec::new();
        for spec in specs {
            catalog.check_names(spec, dir).map_err(|problem| project.error(at, problem))?;
            let mut chosen = Self { definition: catalog.load(spec, dir)?.map(Arc::new), flag: None };
            // A path in the file is relative to that, and its name will do.
            chosen.flag = Some(if at.is_some() { chosen.name() } else { spec }.to_owned());
            if all.iter().any(|other| other.name() == chosen.name()) {
                return Err(project.error(at, Problem::new(format!("two profiles are named {}", chosen.name()))));
            }
            all.push(chosen);
        }
        Ok(all)
    }

    fn name(&self) -> &str {
        self.definition.as_ref().map_or(DEFAULT_PROFILE, |definition| &definition.id.name)
    }

    /// Why a cluster that goes through `versions` cannot have it.
    pub fn why_not(&self, provider: ProviderKind, mut versions: impl Iterator<Item = Version>) -> Option<String> {
        let definition = self.definition.as_ref()?;
        match provider {
            ProviderKind::Native => {
                let range = versions.find_map(|version| definition.excludes(version))?;
                Some(format!("the profile {} is only for {range}", self.name()))
            }
            _ => Some("only a native cluster can have a profile".to_owned()),
        }
    }
}
