use std::{path::Path, time::Duration};

use tokio::process::Command;

use super::{
    engine::{self, Again, Context, RunFlags},
    exit::Outcome,
};
use crate::{
    config::{InputError, Problem, yaml::Document},
    fault::Fault,
    host::run_tool,
    suite::{Body, Chart, Content, Install, Layout, Manifest, Suite, Work},
};

const RENDER_LIMIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Manifest files or folders, kustomizations, Helm charts, or - for standard input. Each is installed alone
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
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
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn check(args: Args) -> Outcome {
    let mut words = vec!["check".to_owned()];
    words.extend((args.namespace != "default").then(|| format!("--namespace={}", args.namespace)));
    words.extend(
        [(args.server_side, "--server-side"), (args.strict, "--strict")]
            .iter()
            .filter(|flag| flag.0)
            .map(|flag| flag.1.into()),
    );
    let (helm_flags, has_chart) = (args.helm_flags(), |path: &str| Layout::of(Path::new(path)).0 == Layout::Chart);
    if !helm_flags.is_empty() && !args.paths.iter().any(|path| has_chart(path)) {
        return Err(Problem::new("--values and --set are for charts, and no PATH is one")
            .hint("a chart has a Chart.yaml")
            .into());
    }
    let selecting = Box::new(move |suite: &Suite, _: &_| {
        let path = if suite.name == "stdin" { "-" } else { &suite.name };
        helm_flags.iter().filter(|_| has_chart(path)).cloned().chain([path.to_owned()]).collect()
    });
    engine::drive(&args.flags, Again { words, selecting }, async |context| {
        let mut suites: Vec<Suite> = Vec::new();
        for path in &args.paths {
            let name = if path == "-" { "stdin" } else { path };
            if suites.iter().all(|suite| suite.name != name) {
                let content = args.content(Path::new(path), context).await?;
                let install = Install {
                    content,
                    namespace: args.namespace.clone(),
                    server_side: args.server_side,
                    strict: args.strict,
                };
                suites.push(Suite::single(name.to_owned(), "it installs", None, Body::Install(install)));
            }
        }
        Ok(Work { suites, ..Work::default() })
    })
    .await
}

impl Args {
    fn helm_flags(&self) -> Vec<String> {
        let values = self.values.iter().map(|file| format!("--values={file}"));
        values.chain(self.set.iter().map(|value| format!("--set={value}"))).collect()
    }

    async fn content(&self, path: &Path, context: &mut Context<'_>) -> Outcome<Content> {
        let refuse =
            |fault: Fault| InputError::about(path.display(), Problem { message: fault.message, hint: fault.log });
        match Layout::of(path) {
            (Layout::Manifests, _) => Ok(Content::Objects(Manifest::read(path)?)),
            (Layout::Kustomization, folder) => {
                let kubectl = context.store.tool(&context.resolver.kubectl(None).await?).await?;
                let built =
                    run_tool(Command::new(kubectl).arg("kustomize").arg(folder), RENDER_LIMIT).await.map_err(refuse)?;
                let name = path.display().to_string();
                Ok(Content::Objects(Manifest::some_in(&[Document::new(format!("{name} as built"), &built)], &name)?))
            }
            (Layout::Chart, path) => {
                let helm = context.store.tool(&context.resolver.helm().await?).await?;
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
