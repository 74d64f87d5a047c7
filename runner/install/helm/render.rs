//! Renders a chart for one cluster without installing it: to find the objects of a release that helm has refused.

use std::{fs, path::Path};

use super::{HelmVerb, RENDER_LIMIT, error_of, hook_events, run::HelmCommand};
use crate::{
    input::Manifest,
    install::relay::{Relay, Webhooks},
    model::{Fault, FaultContext},
    results::{Exchange, clip},
    session::{Failure, Session},
};

/// helm installs these kinds before the workloads that may need them.
const EARLY_KINDS: [&str; 7] =
    ["PriorityClass", "RuntimeClass", "ResourceQuota", "LimitRange", "ServiceAccount", "Secret", "ConfigMap"];

#[derive(Default)]
pub(super) struct Rendered {
    /// The objects of `crds/`.
    pub crds: Vec<Manifest>,
    pub templates: Vec<Manifest>,
    pub hooks: Vec<Manifest>,
}

impl HelmCommand<'_> {
    /// With `hidden_suffix`, as if the server's version lacked that.
    pub async fn render(
        &self,
        session: &Session,
        hidden_suffix: Option<&str>,
    ) -> Result<Result<Rendered, Box<Failure>>, Fault> {
        let Self { chart, namespace, .. } = self;
        let dir = tempfile::tempdir_in(&session.testbed.dirs.scratch).doing("make a directory for the chart")?;
        // These make helm ask the server for its APIs, and let `lookup` work. With --output-dir, helm has nothing to
        // validate, so it renders every object.
        let online: &[&str] = match (chart.helm.version.major, chart.helm.version.minor) {
            (4.., _) => &["--dry-run=server"],
            (_, 13..) => &["--validate", "--dry-run=server"],
            _ => &["--validate"],
        };
        let mut flags: Vec<String> = online.iter().chain(&["--include-crds"]).map(ToString::to_string).collect();
        flags.push(format!("--output-dir={}", dir.path().display()));
        flags.extend((self.verb == HelmVerb::Upgrade).then(|| "--is-upgrade".to_owned()));
        let mut helm = chart.command("template", namespace, &flags);
        let mut relay = Relay::new(session, Webhooks::DisarmAll);
        relay.hidden_suffix = hidden_suffix;
        let captured = relay.run(&mut helm, namespace, RENDER_LIMIT).await?;
        if captured.status.is_some_and(|status| status.success()) {
            return self.read_rendered(dir.path()).map(Ok);
        }
        let request = format!("helm template {}", chart.path.display());
        let errors = chart.errors(&captured.stderr);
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
            list.extend(self.chart.objects_in(source, &String::from_utf8_lossy(&text)));
        }
        let is_hook = |manifest: &mut Manifest| manifest.object().is_ok_and(|object| hook_events(&object).is_some());
        rendered.hooks = rendered.templates.extract_if(.., is_hook).collect();
        rendered.templates.sort_by_key(|manifest| !EARLY_KINDS.contains(&manifest.header.kind()));
        Ok(rendered)
    }
}
