//! Users upgrade long after they install. By then Kubernetes' controllers have written to fields that a chart may set too.

use std::time::Duration;

use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::core::{ResourceExt, Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::{Installer, Row};
use crate::{
    api::Request,
    host::{Backoff, Instant},
    model::Fault,
};

/// An autoscaler first acts after 15 s. A cluster's flags may have turned a controller off.
const LIMIT: Duration = Duration::from_secs(120);
const CLUSTER_ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";

/// A workload that sets its `replicas`, though an autoscaler does too.
pub struct ScaledWorkload<'a> {
    pub workload: &'a Row,
    pub autoscaler: &'a Row,
    bounds: std::ops::RangeInclusive<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    scale_target_ref: Target,
    min_replicas: Option<u64>,
    max_replicas: u64,
}

#[derive(Deserialize)]
struct Target {
    kind: String,
    name: String,
}

impl<'a> ScaledWorkload<'a> {
    pub fn all_in(rows: &'a [Row]) -> impl Iterator<Item = Self> {
        let autoscalers = rows
            .iter()
            .filter(|row| row.is_installed() && row.manifest.header.kind() == "HorizontalPodAutoscaler");
        autoscalers.filter_map(|autoscaler| {
            let spec = AutoscalerSpec::deserialize(&autoscaler.manifest.object().ok()?.value()["spec"]).ok()?;
            let Target { kind, name } = &spec.scale_target_ref;
            let workload = rows.iter().find(|row| {
                (row.manifest.header.kind(), row.manifest.header.name()) == (kind, Some(name))
                    && row.object_namespace() == autoscaler.object_namespace()
            })?;
            workload.manifest.object().ok()?.value()["spec"]["replicas"].as_u64()?;
            Some(Self { workload, autoscaler, bounds: spec.min_replicas.unwrap_or(1)..=spec.max_replicas })
        })
    }

    /// With no load, an autoscaler only brings a workload within its bounds. It leaves one alone that is switched off.
    fn is_settled(&self, stored: &Value) -> bool {
        stored["spec"]["replicas"]
            .as_u64()
            .is_none_or(|replicas| replicas == 0 || self.bounds.contains(&replicas))
    }
}

impl Installer<'_> {
    pub async fn let_controllers_act(&self, rows: &[Row]) -> Result<(), Fault> {
        if !self.capabilities.has_controllers() {
            return Ok(());
        }
        for scaled in ScaledWorkload::all_in(rows) {
            self.until_stored(scaled.workload, |stored| scaled.is_settled(stored)).await?;
        }
        for row in rows.iter().filter(|row| row.manifest.header.kind() == "ClusterRole") {
            let role = serde_json::from_slice::<ClusterRole>(&row.manifest.json).unwrap_or_default();
            let Some(selectors) = role.aggregation_rule.and_then(|rule| rule.cluster_role_selectors) else { continue };
            let selectors =
                Vec::from_iter(selectors.into_iter().filter_map(|selector| Selector::try_from(selector).ok()));
            let all: Vec<ClusterRole> = self.session.api().list(Request::get(CLUSTER_ROLES)).await?;
            let parts = all
                .into_iter()
                .filter(|one| selectors.iter().any(|selector| selector.matches(one.labels())));
            let wanted = Vec::from_iter(parts.flat_map(|part| part.rules.unwrap_or_default()));
            self.until_stored(row, |stored| {
                let rules = ClusterRole::deserialize(stored).map(|role| role.rules.unwrap_or_default());
                rules.is_err() || rules.is_ok_and(|rules| wanted.iter().all(|rule| rules.contains(rule)))
            })
            .await?;
        }
        Ok(())
    }

    async fn until_stored(&self, row: &Row, is_done: impl Fn(&Value) -> bool) -> Result<(), Fault> {
        let Some(path) = &row.stored_at else { return Ok(()) };
        let (began, mut backoff) = (Instant::now(), Backoff::up_to(Duration::from_millis(250)));
        while !is_done(&self.session.api().get(path).await?.body()) && began.elapsed() < LIMIT {
            backoff.pause().await;
        }
        Ok(())
    }
}
