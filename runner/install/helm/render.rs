//! Renders a chart for one cluster without installing it.

use std::{fs, path::Path};

use tempfile::TempDir;
use tokio::process::Command;

use super::{Chart, HelmVerb, RENDER_LIMIT, error_of, hook_events, run::HelmCommand, run_without_cluster};
use crate::{
    api::KindFilter,
    host::Captured,
    input::Manifest,
    install::relay::{Relay, Webhooks},
    model::{Fault, FaultContext},
    results::{Exchange, clip},
    session::{Failure, Session},
};

/// helm installs these kinds before the workloads that may need them.
const EARLY_KINDS: [&str; 7] =
    ["PriorityClass", "RuntimeClass", "ResourceQuota", "LimitRange", "ServiceAccount", "Secret", "ConfigMap"];

/// The objects, or why helm refuses to render them.
pub(in crate::install) type Rendering = Result<Rendered, Box<Failure>>;

#[derive(Default)]
pub(in crate::install) struct Rendered {
    /// The objects of `crds/`.
    pub crds: Vec<Manifest>,
    pub templates: Vec<Manifest>,
    pub hooks: Vec<Manifest>,
}

impl HelmCommand<'_> {
    pub async fn render(&self, session: &Session, hidden_suffix: Option<&str>) -> Result<Rendering, Fault> {
        self.chart.render(session, self.namespace, self.verb, hidden_suffix).await
    }
}

impl Chart {
    /// With `lookup`. With `hidden_suffix`, as if the server's version lacked that.
    pub(in crate::install) async fn render(
        &self,
        session: &Session,
        namespace: &str,
        verb: HelmVerb,
        hidden_suffix: Option<&str>,
    ) -> Result<Rendering, Fault> {
        // These make helm ask the server for its APIs, and let `lookup` work.
        let online: &[&str] = match (self.helm.version.major, self.helm.version.minor) {
            (4.., _) => &["--dry-run=server"],
            (_, 13..) => &["--validate", "--dry-run=server"],
            _ => &["--validate"],
        };
        let flags = online.iter().copied().chain((verb == HelmVerb::Upgrade).then_some("--is-upgrade"));
        let (mut helm, dir) = self.template(session, namespace, flags.map(str::to_owned).collect())?;
        let mut relay = Relay::new(session, Webhooks::DisarmAll);
        relay.hidden_suffix = hidden_suffix;
        self.rendering(&relay.run(&mut helm, namespace, RENDER_LIMIT).await?, dir.path())
    }

    /// As Argo CD does: helm is told the cluster's version and APIs, and has no cluster to look anything up in.
    pub(in crate::install) async fn render_without_lookup(
        &self,
        session: &Session,
        namespace: &str,
    ) -> Result<Rendering, Fault> {
        let mut flags = vec![format!("--kube-version={}", session.testbed.version())];
        for served in session.api().served_versions(KindFilter::All).await?.items {
            let kinds = served.resources.iter().filter(|resource| !resource.name.contains('/'));
            let apis = kinds.map(|resource| format!(",{}/{}", served.api_version, resource.kind));
            flags.push(format!("--api-versions={}{}", served.api_version, apis.collect::<String>()));
        }
        let (mut helm, dir) = self.template(session, namespace, flags)?;
        self.rendering(&run_without_cluster(&mut helm).await?, dir.path())
    }

    /// With --output-dir, helm has nothing to validate, so it renders every object.
    fn template(
        &self,
        session: &Session,
        namespace: &str,
        mut flags: Vec<String>,
    ) -> Result<(Command, TempDir), Fault> {
        let dir = tempfile::tempdir_in(&session.testbed.dirs.scratch).doing("make a directory for the chart")?;
        flags.extend(["--include-crds".to_owned(), format!("--output-dir={}", dir.path().display())]);
        Ok((self.command("template", namespace, &flags), dir))
    }

    fn rendering(&self, captured: &Captured, output: &Path) -> Result<Rendering, Fault> {
        if captured.status.is_some_and(|status| status.success()) {
            return self.read_rendered(output).map(Ok);
        }
        let request = format!("helm template {}", self.path.display());
        let errors = self.errors(&captured.stderr);
        Ok(Err(Failure::new(error_of(&errors)).with_exchange(Exchange::command(request, clip(&errors)))))
    }

    fn read_rendered(&self, output: &Path) -> Result<Rendered, Fault> {
        let mut rendered = Rendered::default();
        let files = walkdir::WalkDir::new(output).sort_by_file_name().into_iter().flatten();
        for file in files.filter(|entry| entry.file_type().is_file()) {
            let source = file.path().strip_prefix(output).unwrap_or(file.path());
            let text = fs::read(file.path()).doing("read what helm rendered")?;
            let is_template = source.iter().skip(1).any(|part| part == "templates");
            let list = if is_template { &mut rendered.templates } else { &mut rendered.crds };
            list.extend(self.objects_in(source, &String::from_utf8_lossy(&text)));
        }
        let is_hook = |manifest: &mut Manifest| manifest.object().is_ok_and(|object| hook_events(&object).is_some());
        rendered.hooks = rendered.templates.extract_if(.., is_hook).collect();
        rendered.templates.sort_by_key(|manifest| !EARLY_KINDS.contains(&manifest.header.kind()));
        Ok(rendered)
    }
}
