//! Renders a chart with real helm, for one cluster.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{Finding, Session, miss::Miss};
use crate::{
    config::{InputError, yaml::Document},
    fault::{Doing, Fault},
    host::{Process, failure_line},
    results::{Exchange, clip},
    suite::{Chart, Manifest, Place},
};

const RENDER_LIMIT: Duration = Duration::from_secs(300);

/// helm installs these before the workloads that may need them.
const EARLY_KINDS: [&str; 7] =
    ["PriorityClass", "RuntimeClass", "ResourceQuota", "LimitRange", "ServiceAccount", "Secret", "ConfigMap"];

impl Session {
    /// Gives the row for the rendering itself, and the objects.
    pub(super) async fn render(&self, chart: &Chart, namespace: &str) -> Result<(Finding, Vec<Manifest>), Fault> {
        let began = Instant::now();
        let folder = tempfile::tempdir_in(&self.stage.folders.scratch).doing("make a folder for the chart")?;
        let (kubeconfig, output) = (folder.path().join("kubeconfig"), folder.path().join("rendered"));
        self.stage.api().access.write(&kubeconfig, namespace)?;

        // --api-versions would only add to helm's built-in list, which has APIs that servers have long dropped. With
        // --validate it asks the server instead, and with --output-dir it is left nothing to validate, so that each
        // object is judged by the server alone.
        let mut helm = chart.template(namespace);
        helm.args(["--validate", "--output-dir"]).arg(&output).env("KUBECONFIG", kubeconfig);
        helm.env("KUBECACHEDIR", folder.path()).env_remove("HELM_KUBECONTEXT").env_remove("HELM_KUBEAPISERVER");
        let captured = Process::capture(&mut helm, (began + RENDER_LIMIT).into()).await.doing("run helm")?;
        let errors = String::from_utf8_lossy(&captured.stderr);
        let manifests = match captured.status {
            None => return Err(Fault::new("helm did not end in time")),
            Some(status) if status.success() => read(&output, chart).map_err(|error| error.message),
            Some(_) => Err(failure_line(&errors).unwrap_or("helm failed").to_owned()),
        };
        let outcome = manifests.as_ref().map(drop).map_err(|cause| {
            let exchange =
                Exchange { request: format!("helm template {}", chart.path.display()), answer: clip(&errors) };
            let miss = Miss { message: cause.clone(), exchange: Some(exchange), ..Miss::default() };
            miss.at(&Place { file: chart.path.display().to_string().into(), line: 0 })
        });
        Ok((Finding::new("the chart renders", outcome, began.elapsed()), manifests.unwrap_or_default()))
    }
}

fn read(output: &Path, chart: &Chart) -> Result<Vec<Manifest>, Box<InputError>> {
    let mut manifests = Vec::new();
    let files = walkdir::WalkDir::new(output).sort_by_file_name().into_iter().flatten();
    for file in files.filter(|entry| entry.file_type().is_file()) {
        // The first folder is the chart's name.
        let template: std::path::PathBuf =
            file.path().strip_prefix(output).unwrap_or(file.path()).iter().skip(1).collect();
        let bytes = Document::read_bytes(file.path()).map_err(|cause| InputError::unreadable(file.path(), &cause))?;
        let name = format!("{} as rendered", chart.path.join(template).display());
        manifests.extend(Manifest::all_in(&Document::from_bytes(name, &bytes)?)?);
    }
    // Hooks for tests, upgrades and deletion are no part of an install.
    manifests.retain(|manifest| {
        manifest.object.value()["metadata"]["annotations"]["helm.sh/hook"]
            .as_str()
            .is_none_or(|hooks| hooks.contains("-install"))
    });
    manifests.sort_by_key(|manifest| !EARLY_KINDS.contains(&manifest.object.kind()));
    Ok(manifests)
}
