//! Reads how a project of kubebuilder or Operator SDK deploys and runs its manager.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::json;

use super::{list, scalar};
use crate::{
    exec::envtest_packages,
    input::{Document, InputError, Manifest, data_files},
};

const MAIN_FILES: [(&str, &str); 2] = [("cmd/main.go", "./cmd"), ("main.go", ".")];

pub(super) struct Kubebuilder {
    root: PathBuf,
    /// The manager's package, and the source of its `main`.
    package: &'static str,
    main: String,
    /// The manager's ServiceAccount, as `NAMESPACE/NAME`.
    account: String,
    has_webhooks: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kustomization {
    namespace: Option<String>,
    name_prefix: String,
    resources: Vec<String>,
    bases: Vec<String>,
}

impl Kubebuilder {
    pub fn at(root: &Path) -> Result<Option<Self>, Box<InputError>> {
        let kustomization = root.join("config/default/kustomization.yaml");
        let read = |(file, package)| Some((package, fs::read_to_string(root.join(file)).ok()?));
        let main = MAIN_FILES.into_iter().find_map(read);
        let Some((package, main)) = main.filter(|_| root.join("PROJECT").is_file() && kustomization.is_file()) else {
            return Ok(None);
        };
        let Kustomization { namespace, name_prefix, resources, bases } =
            Document::read(&kustomization)?.parse()?.unwrap_or_default();
        let accounts = objects_in(&root.join("config/rbac/service_account.yaml"));
        let name = accounts.iter().find_map(|account| account.header.name());
        let name = name.map_or_else(|| "default".to_owned(), |name| name_prefix + name);
        let account = format!("{}/{name}", namespace.as_deref().unwrap_or("system"));
        let is_webhook = |path: &String| path.trim_end_matches('/').ends_with("/webhook");
        let has_webhooks = resources.iter().chain(&bases).any(is_webhook);
        Ok(Some(Self { root: root.to_owned(), package, main, account, has_webhooks }))
    }

    pub fn setup(&self) -> String {
        let mut words = vec!["go", "run", self.package];
        let mut ports = Vec::new();
        let mut keys = String::new();
        words.extend(self.has_flag("metrics-bind-address").then_some("--metrics-bind-address=0"));
        if self.has_flag("health-probe-bind-address") {
            words.push("--health-probe-bind-address=127.0.0.1:${{ ports.health }}");
            ports.push("health");
            keys += "      ready: {port: health, path: /readyz}\n";
        }
        if self.has_webhooks {
            words.push("--webhook-port=${{ ports.webhook }}");
            ports.push("webhook");
            keys += "      webhookPort: webhook\n";
        }
        let (run, account, ports) = (list(&words), scalar(&self.account), list(&ports));
        format!(
            "setup:
  - install: config/default
  - start:
      name: manager
      run: {run}
      serviceAccount: {account}
      ports: {ports}
{keys}    # The first run compiles it.
    timeout: 15m
"
        )
    }

    /// Ginkgo's packages run one by one, since each would write its report over the last one's.
    pub fn commands(&self) -> String {
        let uses_ginkgo = |package: &PathBuf| {
            let files = fs::read_dir(self.root.join(package)).into_iter().flatten().flatten();
            let mut sources = files.filter_map(|file| fs::read_to_string(file.path()).ok());
            sources.any(|source| source.contains("RunSpecs("))
        };
        let (ginkgo, plain): (Vec<_>, Vec<_>) = envtest_packages(&self.root).into_iter().partition(uses_ginkgo);
        let mut entries = String::new();
        for package in ginkgo.iter().chain(&plain) {
            let (path, is_ginkgo) = (format!("./{}", package.display()), ginkgo.contains(package));
            let mut words = vec!["go", "test", &path];
            words.extend(is_ginkgo.then_some("-ginkgo.junit-report={out}/report.xml"));
            entries += &format!("  - name: {}\n    run: {}\n", scalar(&super::shown(package)), list(&words));
            entries.extend(is_ginkgo.then_some("    junit: report.xml\n"));
            entries += "    env: {USE_EXISTING_CLUSTER: \"false\"}\n";
        }
        let head =
            "# envtest starts its own control plane, as under `make test`, but of each column's version.\ncommands:\n";
        if entries.is_empty() { entries } else { format!("{head}{entries}") }
    }

    /// A test for each sample. `None` if there is none.
    pub fn suite(&self) -> Option<String> {
        let mut tests = String::new();
        for file in data_files(&self.root.join("config/samples")).ok()? {
            let (Ok(path), Some(name)) = (file.strip_prefix(&self.root), file.file_stem()) else { continue };
            let objects = objects_in(&file);
            let Some(first) = objects.first().filter(|first| first.header.kind() != "Kustomization") else { continue };
            let object = match first.object().ok()?.value().get("spec") {
                // A server refuses the scaffolded sample, whose `spec` is null.
                Some(spec) if spec.is_null() => {
                    let (api_version, kind) = (scalar(first.header.api_version()), scalar(first.header.kind()));
                    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: sample}}, spec: {{}}}}")
                }
                _ => format!("{{file: {}}}", scalar(&format!("../{}", path.display()))),
            };
            let name = json!(format!("{} is accepted", name.to_string_lossy()));
            tests += &format!("  - name: {name}\n    steps:\n      - create: {object}\n");
        }
        let head = "name: operator\n# The manager runs beside these. Add an `assert` for what it should make of each object.\ntests:\n";
        (!tests.is_empty()).then(|| format!("{head}{tests}"))
    }

    pub fn warnings(&self) -> Vec<String> {
        let lacks_port = (self.has_webhooks && !self.has_flag("webhook-port")).then_some(
            "the manager has no --webhook-port flag; add one that sets webhook.Options.Port, so that versions can run side by side",
        );
        let lacks_manifests = (self.has_webhooks && !self.root.join("config/webhook/manifests.yaml").exists())
            .then_some("config/webhook/manifests.yaml is missing; run `make manifests generate`");
        lacks_port.into_iter().chain(lacks_manifests).map(str::to_owned).collect()
    }

    fn has_flag(&self, name: &str) -> bool {
        self.main.contains(&format!("\"{name}\""))
    }
}

/// Empty for a file that is missing or is not manifests.
fn objects_in(file: &Path) -> Vec<Manifest> {
    Document::read(file).and_then(|document| Manifest::all_in(&document)).unwrap_or_default()
}
