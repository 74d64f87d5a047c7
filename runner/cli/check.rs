use std::{path::Path, sync::Arc, time::Duration};

use tokio::process::Command;

use super::{
    engine::Engine,
    exit::Outcome,
    run::{RunFlags, tabulate},
    subject::Subject,
};
use crate::{
    binaries::{Resolver, Store},
    config::{InputError, Problem, yaml::Document},
    fault::Fault,
    host::run_tool,
    schedule::Rerun,
    suite::{Body, Chart, Content, Install, Layout, Manifest, Suite, Work},
};

const RENDER_LIMIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Manifest files or folders, kustomizations, Helm charts, or - for standard input. Each is installed alone
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
    #[command(flatten)]
    options: InstallFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) struct Manifests {
    pub paths: Vec<String>,
    pub options: InstallFlags,
}

#[derive(Clone, clap::Args)]
pub(super) struct InstallFlags {
    /// The namespace for objects that name none; it is created if need be
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// Apply server-side, instead of creating
    #[arg(long)]
    server_side: bool,
    /// Fail on a warning, or on a field that the server dropped
    #[arg(long)]
    strict: bool,
    /// A values file for charts; may be repeated
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<String>,
    /// A value for charts; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub(super) async fn check(Args { paths, options, flags }: Args) -> Outcome {
    tabulate(&flags, &Subject::Manifests(Manifests { paths, options })).await
}

fn is_chart(path: &str) -> bool {
    Layout::of(Path::new(path)).0 == Layout::Chart
}

impl Manifests {
    pub async fn load(&self, engine: &Engine<'_>) -> Outcome<Work> {
        let InstallFlags { namespace, server_side, strict, .. } = &self.options;
        if !self.options.helm_flags().is_empty() && !self.paths.iter().any(|path| is_chart(path)) {
            let problem = Problem::new("--values and --set are for charts, and no PATH is one");
            return Err(problem.hint("a chart has a Chart.yaml").into());
        }
        let (mut resolver, mut suites) = (engine.resolver()?, Vec::<Suite>::new());
        for path in &self.paths {
            let name = if path == "-" { "stdin" } else { path };
            if suites.iter().all(|suite| suite.name != name) {
                let content = self.options.content(Path::new(path), &engine.store, &mut resolver).await?;
                let install =
                    Install { content, namespace: namespace.clone(), server_side: *server_side, strict: *strict };
                suites.push(Suite::single(name.to_owned(), "it installs", None, Body::Install(install)));
            }
        }
        resolver.finish()?;
        Ok(Work { suites, ..Work::default() })
    }

    pub fn again(&self) -> Rerun {
        let InstallFlags { namespace, server_side, strict, .. } = &self.options;
        let mut words = vec!["check".to_owned()];
        words.extend((namespace != "default").then(|| format!("--namespace={namespace}")));
        words.extend(server_side.then(|| "--server-side".into()).into_iter().chain(strict.then(|| "--strict".into())));
        let helm_flags = self.options.helm_flags();
        let selecting = Arc::new(move |suite: &Suite, _: &_| {
            let path = if suite.name == "stdin" { "-" } else { &suite.name };
            helm_flags.iter().filter(|_| is_chart(path)).cloned().chain([path.to_owned()]).collect()
        });
        Rerun { words, selecting }
    }
}

impl InstallFlags {
    fn helm_flags(&self) -> Vec<String> {
        let values = self.values.iter().map(|file| format!("--values={file}"));
        values.chain(self.set.iter().map(|value| format!("--set={value}"))).collect()
    }

    async fn content(&self, path: &Path, store: &Store, resolver: &mut Resolver<'_>) -> Outcome<Content> {
        let refuse =
            |fault: Fault| InputError::about(path.display(), Problem { message: fault.message, hint: fault.log });
        match Layout::of(path) {
            (Layout::Manifests, _) => Ok(Content::Objects(Manifest::read(path)?)),
            (Layout::Kustomization, folder) => {
                let kubectl = store.tool(&resolver.kubectl(None).await?).await?;
                let built =
                    run_tool(Command::new(kubectl).arg("kustomize").arg(folder), RENDER_LIMIT).await.map_err(refuse)?;
                let name = path.display().to_string();
                Ok(Content::Objects(Manifest::some_in(&[Document::new(format!("{name} as built"), &built)], &name)?))
            }
            (Layout::Chart, path) => {
                let helm = store.tool(&resolver.helm().await?).await?;
                let chart =
                    Chart { helm, path: Path::new(".").join(path).components().collect(), flags: self.helm_flags() };
                // What a chart refuses by itself may depend on the cluster, and is then a result.
                let by_design =
                    |fault: &Fault| ["execution error", "kubeVersion"].iter().any(|sign| fault.message.contains(sign));
                match run_tool(chart.template(&self.namespace).env("KUBECONFIG", "/dev/null"), RENDER_LIMIT).await {
                    Err(fault) if !by_design(&fault) => Err(refuse(fault).into()),
                    _ => Ok(Content::Chart(chart)),
                }
            }
        }
    }
}
