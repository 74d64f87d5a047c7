//! `reapply`: an upgrade that changes nothing must succeed, and leave the Secrets and the Pods as they are.

use itertools::Itertools;
use serde_json::Value;

use super::{Outcome, first_install, repeats, require_none, require_success, require_whole, until_next_second};
use crate::{
    api::Api,
    check::{rollout::PodTemplates, upgrade::apply_again},
    install::{Installation, Installer, Package, Row, ScaledWorkload},
    model::Fault,
    session::ServerObject,
};

const DELETED: &str = "it is deleted";

pub(super) async fn run(package: &Package, installer: &mut Installer<'_>) -> Outcome {
    let before = first_install(package, installer, "it does not install").await?;
    until_next_second().await;
    let api = installer.session.api().clone();
    let templates = PodTemplates::read(&api, &before.rows).await?;
    let mut secrets = Vec::new();
    for row in &before.rows {
        secrets.push(secret_data(&api, row).await?);
    }

    for _ in 0..repeats(package) {
        let after = apply_unchanged(package, installer, &before).await?;
        require_success(&after, "an upgrade that changes nothing fails")?;
        let mut findings = Vec::new();
        for (row, old) in before.rows.iter().zip(&secrets) {
            let twin = after.rows.iter().find(|new| new.result.name == row.result.name);
            let change = match old {
                Some(old) => {
                    let keys = twin.into_iter().chain([row]).flat_map(written_keys).sorted().dedup().collect_vec();
                    change_of_secret(old, secret_data(&api, row).await?.as_ref(), &keys)
                }
                None if twin.is_none() && row.is_template => loss_of(&api, row).await?,
                None => templates.restart_of(&api, row).await?,
            };
            findings
                .extend(change.map(|change| (format!("{}: {change}", row.result.name), row.manifest.place.clone())));
        }
        require_none("after an upgrade that changes nothing", &findings)?;
    }
    require_whole(&before)?;
    let note = |ScaledWorkload { workload, autoscaler, .. }: ScaledWorkload<'_>| {
        let (workload, autoscaler) = (&workload.result.name, &autoscaler.result.name);
        format!(
            "{workload} sets spec.replicas, so once {autoscaler} has scaled it, an upgrade undoes that or conflicts"
        )
    };
    Ok(ScaledWorkload::all_in(&before.rows).map(note).collect())
}

async fn apply_unchanged(
    package: &Package,
    installer: &mut Installer<'_>,
    before: &Installation,
) -> Result<Installation, Fault> {
    if package.is_chart() {
        return installer.upgrade(package, before).await;
    }
    installer.let_controllers_act(&before.rows).await?;
    let rows = apply_again(installer, package, &before.rows).await?.into_values().collect();
    Ok(Installation { rows, ..Installation::default() })
}

/// For an object that the release no longer has. A Job is often named for the revision, so that it runs each time.
async fn loss_of(api: &Api, row: &Row) -> Result<Option<String>, Fault> {
    let header = &row.manifest.header;
    let matters = (header.is_workload() && header.kind() != "Job") || header.kind() == "PersistentVolumeClaim";
    let Some(path) = row.stored_at.as_ref().filter(|_| matters) else { return Ok(None) };
    let is_kept = ServerObject::of(&api.get(path).await?, path).is_some_and(|now| now.deletion_timestamp.is_none());
    Ok((!is_kept).then(|| DELETED.to_owned()))
}

/// `None` unless the row is a Secret that exists.
async fn secret_data(api: &Api, row: &Row) -> Result<Option<Value>, Fault> {
    let header = &row.manifest.header;
    let Some(path) = row.stored_at.as_ref().filter(|_| (header.group(), header.kind()) == ("", "Secret")) else {
        return Ok(None);
    };
    let secret = api.get(path).await?;
    Ok(secret.is_success().then(|| secret.body()["data"].clone()))
}

/// Only these are the tool's doing. A controller may fill in others at any time.
fn written_keys(secret: &Row) -> Vec<String> {
    let Ok(secret) = secret.manifest.object() else { return Vec::new() };
    let maps = ["data", "stringData"].into_iter().filter_map(|field| secret.value()[field].as_object());
    maps.flat_map(|map| map.keys().cloned()).collect()
}

fn change_of_secret(old: &Value, new: Option<&Value>, keys: &[String]) -> Option<String> {
    let Some(new) = new else { return Some(DELETED.to_owned()) };
    let changed = keys
        .iter()
        .filter(|key| old[key] != new[key])
        .map(|key| format!("data.{key}"))
        .collect_vec();
    let verb = if changed.len() == 1 { "changes" } else { "change" };
    (!changed.is_empty()).then(|| format!("{} {verb}", changed.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_keys_that_the_tool_writes_count_and_no_value_is_shown() {
        let old = json!({"a": "1", "b": "2"});
        let table = [
            (Some(json!({"a": "1", "b": "2", "token": "3"})), None),
            (Some(json!({"a": "1", "b": "3"})), Some("data.b changes")),
            (Some(Value::Null), Some("data.a, data.b change")),
            (None, Some("it is deleted")),
        ];
        for (new, expected) in table {
            assert_eq!(change_of_secret(&old, new.as_ref(), &["a".into(), "b".into()]).as_deref(), expected);
        }
    }
}
