//! Renders a chart with real helm, for one cluster.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::process::Command;

use super::Rendered;
use crate::{
    host::{Captured, Instant, Process, failure_line, judge_tool, run_captured},
    input::{Document, InputError, Manifest},
    model::{Doing, Fault, Place},
    results::{Exchange, clip},
    session::{Finding, Miss, Testbed},
};

pub(super) const RENDER_LIMIT: Duration = Duration::from_secs(300);

/// helm installs these before the workloads that may need them.
const EARLY_KINDS: [&str; 7] =
    ["PriorityClass", "RuntimeClass", "ResourceQuota", "LimitRange", "ServiceAccount", "Secret", "ConfigMap"];

pub(super) struct Chart {
    pub helm: PathBuf,
    pub path: PathBuf,
    /// `--values` and `--set`, as helm takes them.
    pub flags: Vec<String>,
}

impl Chart {
    /// Renders it with no cluster, so that a broken chart is refused before any starts.
    pub async fn check_syntax(&self, namespace: &str) -> Result<(), Fault> {
        let mut helm = self.template(namespace);
        helm.env("KUBECONFIG", "/dev/null");
        let captured = run_captured(&mut helm, RENDER_LIMIT).await?;
        if refuses_by_design(&captured) { Ok(()) } else { judge_tool(&helm, &captured) }
    }

    pub async fn render(&self, testbed: &Testbed, namespace: &str) -> Result<Rendered, Fault> {
        let began = Instant::now();
        let dir = tempfile::tempdir_in(&testbed.dirs.scratch).doing("make a directory for the chart")?;
        let kubeconfig = dir.path().join("kubeconfig");
        let output = dir.path().join("rendered");
        testbed.api().access.write(&kubeconfig, namespace)?;

        // --api-versions would only add to helm's built-in list, which has APIs that servers have long dropped. With
        // --validate it asks the server instead, and with --output-dir it is left nothing to validate, so that each
        // object is judged by the server alone.
        let mut helm = self.template(namespace);
        helm.args(["--validate", "--output-dir"]).arg(&output).env("KUBECONFIG", kubeconfig);
        helm.env("KUBECACHEDIR", dir.path())
            .env_remove("HELM_KUBECONTEXT")
            .env_remove("HELM_KUBEAPISERVER");
        let captured = Process::capture(&mut helm, began + RENDER_LIMIT).await.doing("run helm")?;
        let errors = String::from_utf8_lossy(&captured.stderr);
        let manifests = match captured.status {
            None => return Err(Fault::timeout("helm did not end in time")),
            _ if let Some(shortage) = captured.shortage => return Err(shortage.fault().context("helm failed")),
            Some(status) if status.success() => read(&output, self).map_err(|error| error.message),
            Some(_) => Err(failure_line(&errors).unwrap_or("helm failed").to_owned()),
        };
        let outcome = manifests.as_ref().map(drop).map_err(|cause| {
            let exchange =
                Exchange { request: format!("helm template {}", self.path.display()), answer: clip(&errors) };
            Miss::new(cause).with_exchange(exchange).at(&Place::whole(self.path.display()))
        });
        let finding = Finding::new("the chart renders", outcome, began.elapsed());
        Ok(Rendered { finding: Some(finding), manifests: manifests.unwrap_or_default() })
    }

    fn template(&self, namespace: &str) -> Command {
        let mut helm = Command::new(&self.helm);
        helm.args(["template", "release"])
            .arg(&self.path)
            .args(["--include-crds", "--namespace", namespace]);
        helm.args(&self.flags);
        helm
    }
}

/// A chart's own `fail`, `required` or `kubeVersion` may depend on the cluster, and is then a result. helm has one exit
/// code for everything.
fn refuses_by_design(helm: &Captured) -> bool {
    let errors = String::from_utf8_lossy(&helm.stderr);
    failure_line(&errors).is_some_and(|line| line.contains("execution error") || line.contains("kubeVersion"))
}

fn read(output: &Path, chart: &Chart) -> Result<Vec<Manifest>, Box<InputError>> {
    let mut manifests = Vec::new();
    let files = walkdir::WalkDir::new(output).sort_by_file_name().into_iter().flatten();
    for file in files.filter(|entry| entry.file_type().is_file()) {
        // The first directory is the chart's name.
        let template: std::path::PathBuf =
            file.path().strip_prefix(output).unwrap_or(file.path()).iter().skip(1).collect();
        let bytes = Document::read_bytes(file.path()).map_err(|cause| InputError::unreadable(file.path(), &cause))?;
        let name = format!("{} as rendered", chart.path.join(template).display());
        manifests.extend(Manifest::all_in(&Document::from_bytes(name, &bytes)?)?);
    }
    // Hooks for tests, upgrades and deletion are no part of an install.
    manifests.retain(|manifest| {
        manifest.object().ok().is_none_or(|object| {
            object.value()["metadata"]["annotations"]["helm.sh/hook"]
                .as_str()
                .is_none_or(|hooks| hooks.contains("-install"))
        })
    });
    manifests.sort_by_key(|manifest| !EARLY_KINDS.contains(&manifest.header.kind()));
    Ok(manifests)
}
