//! The repositories that helm is given to build a chart's dependencies. The user's own list is only read.

use std::{collections::BTreeMap, path::Path, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Helm;
use crate::{
    host::{Scratch, run_tool, write_private},
    input::{ChartDependency, Document, Origin},
    model::{Digest, Fault, FaultContext},
};

pub(super) struct Repositories {
    pub aliases: BTreeMap<String, String>,
    /// The list that the user has made with `helm repo add`, and a directory for this run's indexes.
    opened: Option<(Vec<Repository>, Scratch)>,
}

#[derive(Default, Deserialize, Serialize)]
struct RepositoryFile {
    repositories: Vec<Repository>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
struct Repository {
    name: String,
    url: String,
    /// Credentials and certificates.
    #[serde(flatten)]
    settings: Map<String, Value>,
}

impl Repositories {
    pub fn new(aliases: BTreeMap<String, String>) -> Self {
        Self { aliases, opened: None }
    }

    /// helm refreshes every repository in its list, so it gets a list of just those that `dependencies` need.
    pub async fn flags(&mut self, helm: &Helm, dependencies: &[ChartDependency]) -> Result<Vec<String>, Fault> {
        let opened = match self.opened.take() {
            Some(opened) => opened,
            None => (of_user(helm).await?, Scratch::new()?),
        };
        let (known, dir) = self.opened.insert(opened);
        let needed = dependencies.iter().filter_map(|one| repository_of(one, &self.aliases, known));
        let repositories = needed.unique_by(|one| one.name.clone()).collect_vec();
        let is_fresh = repositories
            .iter()
            .all(|one| dir.path().join(format!("{}-index.yaml", one.name)).is_file());
        let file = dir.path().join("repositories.yaml");
        write_private(&file, &serde_json::to_vec(&RepositoryFile { repositories }).doing("list the repositories")?)?;
        let paths = [("config", &*file), ("cache", dir.path())];
        let flags = paths.map(|(flag, path)| format!("--repository-{flag}={}", path.display()));
        Ok(flags.into_iter().chain(is_fresh.then(|| "--skip-refresh".to_owned())).collect())
    }
}

async fn of_user(helm: &Helm) -> Result<Vec<Repository>, Fault> {
    let path = run_tool(helm.command().args(["env", "HELM_REPOSITORY_CONFIG"]), Duration::from_secs(60)).await?;
    let file = Document::read(Path::new(path.trim()))
        .ok()
        .and_then(|file| file.parse::<RepositoryFile>().ok()?);
    Ok(file.unwrap_or_default().repositories)
}

/// `None` if the dependency needs no index, or has an alias that nobody knows.
fn repository_of(
    dependency: &ChartDependency,
    aliases: &BTreeMap<String, String>,
    known: &[Repository],
) -> Option<Repository> {
    let Origin::Remote(written) = dependency.origin() else { return None };
    let (name, url) = match written.strip_prefix('@').or(written.strip_prefix("alias:")) {
        Some(alias) => {
            let of_user = || known.iter().find(|one| one.name == alias).map(|one| &one.url);
            (alias.to_owned(), aliases.get(alias).or_else(of_user)?.as_str())
        }
        None => (Digest::of(written.trim_end_matches('/')).to_string(), written),
    };
    let same = known.iter().find(|one| one.url.trim_end_matches('/') == url.trim_end_matches('/'));
    (!url.starts_with("oci://")).then(|| Repository { name, url: url.to_owned(), ..same.cloned().unwrap_or_default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_only_to_the_url_that_they_were_given_for() {
        let list = "repositories: [{name: mine, url: 'https://a.invalid/', password: p}, {name: both, url: 'https://b.invalid', password: q}]";
        let known = Document::new("list", list).parse::<RepositoryFile>().unwrap().unwrap().repositories;
        let aliases = [("both".to_owned(), "https://c.invalid".to_owned())].into();
        let found = |written: &str| {
            let dependency = ChartDependency { name: "a".into(), version: None, repository: Some(written.into()) };
            repository_of(&dependency, &aliases, &known).map(|one| (one.url, one.settings.contains_key("password")))
        };
        assert_eq!(found("https://a.invalid"), Some(("https://a.invalid".into(), true)));
        assert_eq!(found("https://a.invalid/other"), Some(("https://a.invalid/other".into(), false)));
        assert_eq!(found("alias:mine"), Some(("https://a.invalid/".into(), true)));
        assert_eq!(found("@both"), Some(("https://c.invalid".into(), false)));
        assert_eq!(["@nobody", "oci://a.invalid", "file://../a", ""].map(found), [None, None, None, None]);
    }
}
