//! Turns the paths given to `check` into suites.

use std::path::Path;

use tokio::process::Command;

use super::{
    Check, Content,
    chart::{Chart, RENDER_LIMIT},
};
use crate::{
    binaries::{Resolver, Store},
    host::run_tool,
    input::{Abort, Document, InputError, Layout, Manifest},
    model::{Fault, FaultKind, Problem},
    secrets,
    steps::InstallOptions,
    suite::{Rows, Suite, Test},
};

const STDIN: &str = "stdin";

#[derive(Clone)]
pub struct CheckInput {
    pub paths: Vec<String>,
    pub options: InstallOptions,
    /// Values files, for charts.
    pub values: Vec<String>,
    /// `KEY=VALUE`, for charts.
    pub set: Vec<String>,
}

impl CheckInput {
    /// One suite for each path. `resolver` finds helm and kubectl, if they are needed.
    pub async fn load(&self, store: &Store, resolver: &mut Resolver<'_>) -> Result<Vec<Suite>, Abort> {
        if !self.helm_flags().is_empty() && !self.paths.iter().any(|path| is_chart(path)) {
            let problem = Problem::new("--values and --set are for charts, and no PATH is one");
            return Err(problem.hint("a chart has a Chart.yaml").into());
        }
        self.set.iter().for_each(|setting| secrets::learn_setting(setting));
        let mut suites: Vec<Suite> = Vec::new();
        for path in &self.paths {
            let name = if path == "-" { STDIN } else { path };
            if suites.iter().all(|suite| suite.name != name) {
                let content = self.content(Path::new(path), store, resolver).await?;
                let test = Test::new("it installs", Check { content, options: self.options.clone() });
                suites.push(Suite::single(name.to_owned(), Rows::Objects, test));
            }
        }
        Ok(suites)
    }

    /// The subcommand and the flags that apply to every input.
    pub fn command_line(&self) -> Vec<String> {
        let InstallOptions { namespace, server_side, strict, .. } = &self.options;
        let mut words = vec!["check".to_owned()];
        words.extend((namespace != "default").then(|| format!("--namespace={namespace}")));
        words.extend(server_side.then(|| "--server-side".into()));
        words.extend(strict.then(|| "--strict".into()));
        words
    }

    /// The words that select one input.
    pub fn selecting(&self, suite: &Suite) -> Vec<String> {
        let path = if suite.name == STDIN { "-" } else { &suite.name };
        let mut words = if is_chart(path) { self.helm_flags() } else { Vec::new() };
        words.push(path.to_owned());
        words
    }

    /// As a report may show it.
    pub fn without_values(&self) -> Self {
        Self { set: self.set.iter().map(|setting| secrets::stored_setting(setting)).collect(), ..self.clone() }
    }

    fn helm_flags(&self) -> Vec<String> {
        let values = self.values.iter().map(|file| format!("--values={file}"));
        values.chain(self.set.iter().map(|value| format!("--set={value}"))).collect()
    }

    async fn content(&self, path: &Path, store: &Store, resolver: &mut Resolver<'_>) -> Result<Content, Abort> {
        let refuse = |fault: Fault| match fault.kind {
            FaultKind::Shortage => Abort::Fault(fault),
            _ => InputError::about(path.display(), Problem { message: fault.message, hint: fault.log }).into(),
        };
        match Layout::of(path) {
            (Layout::Manifests, _) => Ok(Content::Objects(Manifest::read(path)?)),
            (Layout::Kustomization, dir) => {
                let mut kubectl = Command::new(store.tool(&resolver.kubectl(None).await?).await?);
                let built = run_tool(kubectl.arg("kustomize").arg(dir), RENDER_LIMIT).await.map_err(refuse)?;
                let name = path.display().to_string();
                let document = Document::new(format!("{name} as built"), &built);
                Ok(Content::Objects(Manifest::at_least_one(Manifest::all_in(&document)?, &name)?))
            }
            (Layout::Chart, path) => {
                let helm = store.tool(&resolver.helm().await?).await?;
                let path = Path::new(".").join(path).components().collect();
                let chart = Chart { helm, path, flags: self.helm_flags() };
                chart.check_syntax(&self.options.namespace).await.map_err(refuse)?;
                Ok(Content::Chart(chart))
            }
        }
    }
}

fn is_chart(path: &str) -> bool {
    Layout::of(Path::new(path)).0 == Layout::Chart
}
