//! What only a chart's release can do: be rendered, be tested, and have a twin.

use std::sync::Arc;

use super::{
    Content, Installation, Installer, Package,
    helm::{HelmVerb, hook_operations, other_name},
    not_exercised::not_exercised,
};
use crate::{
    input::Manifest,
    judge::{Rule, Skip},
    model::{Fault, FaultContext, Object},
    session::{Failure, NotPassed},
};

const LONGEST_NAMESPACE: usize = 63;
/// Argo CD passes over hooks for these.
const NEVER_SYNCED: [&str; 3] = ["test", "test-failure", "rollback"];

/// How `helm template` is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    Works,
    FindsNothing,
}

impl Installer<'_> {
    /// The objects that a tool which renders the chart would apply, or helm's refusal.
    pub async fn render(
        &self,
        package: &Package,
        lookup: Lookup,
    ) -> Result<Result<Vec<Manifest>, Box<Failure>>, Fault> {
        let chart = match &package.content {
            Content::Manifests(manifests) => return Ok(Ok(manifests.to_vec())),
            Content::Chart(chart) => chart,
        };
        let namespace = self.namespace(package.namespace.as_deref());
        let rendering = match lookup {
            Lookup::Works => chart.render(self.session, &namespace, HelmVerb::Install, None).await?,
            Lookup::FindsNothing => chart.render_without_lookup(self.session, &namespace).await?,
        };
        let is_synced = |hook: Object| hook_operations(&hook).iter().any(|one| !NEVER_SYNCED.contains(&&**one));
        Ok(rendering.map(|mut rendered| {
            rendered.hooks.retain(|hook| hook.object().is_ok_and(is_synced));
            [rendered.crds, rendered.templates, rendered.hooks].concat()
        }))
    }

    /// The package as another release, in another namespace.
    pub fn twin_of(&self, package: &Package) -> Result<Package, Fault> {
        // On an existing cluster, any fixed name may be someone else's.
        let named = package.namespace.as_deref().filter(|_| !self.capabilities.is_shared());
        let namespace = other_name(&self.namespace(named), LONGEST_NAMESPACE);
        let content = match &package.content {
            Content::Chart(chart) => Content::Chart(Arc::new(chart.as_other_release(&namespace))),
            manifests @ Content::Manifests(_) => manifests.clone(),
        };
        Ok(Package { content, namespace: Some(namespace.parse().doing("name another namespace")?), ..package.clone() })
    }

    /// As `helm test`, once the Pods are ready. Returns notes.
    pub async fn test(&mut self, package: &Package, installation: &Installation) -> Result<Vec<String>, NotPassed> {
        let has_tests = installation.rows.iter().any(|row| row.is_hook_for(HelmVerb::Test));
        let (Content::Chart(chart), true) = (&package.content, has_tests) else {
            return Err(NotPassed::Skipped(Rule::NothingToTest.skip("it has no tests")));
        };
        if !self.capabilities.runs_backends() {
            return Err(NotPassed::Skipped(not_exercised("hooks are not run on this cluster")));
        }
        self.let_pods_start(installation, true).await?;
        let namespace = self.namespace(package.namespace.as_deref());
        self.operate(chart, &namespace, HelmVerb::Test, &installation.rows).await
    }

    /// A skip, if the release has a hook that would run at some point of its life, and this cluster runs none.
    pub fn skip_for_hooks(&self, installation: &Installation) -> Option<Skip> {
        let verbs = [HelmVerb::Install, HelmVerb::Upgrade, HelmVerb::Uninstall];
        let hook = installation.rows.iter().find(|row| verbs.iter().any(|verb| row.is_hook_for(*verb)))?;
        let reason = format!("it has the hook {}, and hooks are not run on this cluster", hook.result.name);
        (!self.capabilities.runs_hooks()).then(|| not_exercised(reason))
    }
}
