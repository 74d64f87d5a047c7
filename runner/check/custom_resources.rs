//! The custom resources that an earlier release has stored, and whether its CRDs' new schemas still take them whole.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    api::{Api, Crd, Request},
    input::Manifest,
    install::{Installer, Row, check_accepted},
    matching::pruned_fields,
    model::{Fault, Object},
    session::{Failure, StepError},
};

pub(super) struct StoredResources(Vec<CrdObjects>);

struct CrdObjects {
    crd_name: String,
    generation: Option<i64>,
    /// Each object as it was stored, with its row.
    objects: Vec<(Object, Row)>,
}

impl StoredResources {
    /// Reads the objects of the CRDs among `rows`, whoever has created them.
    pub async fn read(installer: &Installer<'_>, rows: &[Row]) -> Result<Self, Fault> {
        let api = installer.session.api();
        let mut kinds = Vec::new();
        for row in rows.iter().filter(|row| row.manifest.header.is_crd()) {
            let Some(name) = row.manifest.header.name().filter(|_| row.stored_at.is_some()) else { continue };
            let Some(crd) = Crd::read(api, name).await? else { continue };
            let Some(api_version) = crd.api_version("") else { continue };
            let list = api.get(format!("/apis/{api_version}/{}", crd.plural())).await?.body();
            let with_row = |item: &Value| {
                let object = Object::try_from(item.clone()).ok()?;
                let manifest = || Manifest::of(&object, row.manifest.place.clone());
                let own = rows.iter().find(|row| is_row_of(row, &object)).cloned();
                let row = own.or_else(|| installer.rows(vec![manifest()], &row.namespace).pop())?;
                Some((object, row))
            };
            let objects = list["items"].as_array().into_iter().flatten().filter_map(with_row).collect();
            kinds.push(CrdObjects { crd_name: name.to_owned(), generation: crd.metadata.generation, objects });
        }
        kinds.retain(|kind| !kind.objects.is_empty());
        Ok(Self(kinds))
    }

    /// Adds a row for each stored object whose CRD has changed, unless the new release has one.
    pub async fn verify(self, installer: &mut Installer<'_>, rows: &mut Vec<Row>) -> Result<(), Fault> {
        for CrdObjects { crd_name, generation, objects } in self.0 {
            let is_for_crd = |update: &mut Request| update.path.rsplit('/').next() == Some(&crd_name);
            let is_by_hand = match rows.iter_mut().find_map(|row| row.pending_update.take_if(is_for_crd)) {
                Some(update) => installer.update_crd(update).await,
                None => false,
            };
            let crd = Crd::read(installer.session.api(), &crd_name).await?;
            if crd.as_ref().is_some_and(|crd| crd.metadata.generation == generation) {
                continue;
            }
            installer.until_schemas_are_current().await?;
            let api = installer.session.api();
            api.clear_discovery_cache();
            for (stored, mut old_row) in objects {
                let is_own = rows.iter().position(|row| is_row_of(row, &stored));
                let (row, wanted) = match is_own.and_then(|index| rows.get_mut(index)) {
                    Some(row) if row.result.outcome.is_err() => continue,
                    Some(row) => {
                        let wanted = row.manifest.object().unwrap_or(stored);
                        (row, wanted)
                    }
                    None => (&mut old_row, stored),
                };
                let verdict = match &crd {
                    Some(crd) => verify_one(api, crd, wanted, &row.namespace).await,
                    None => Err(Failure::new("the upgrade deletes its CRD, and it with that").into()),
                };
                match verdict {
                    Ok(false) => continue,
                    Ok(true) => {}
                    // helm's own upgrade has gone through.
                    Err(StepError::Failed(failure)) if is_by_hand => {
                        row.warn(format!("once its CRD is applied, {}", failure.message))
                    }
                    Err(error) => row.conclude(error)?,
                }
                rows.extend(is_own.is_none().then_some(old_row));
            }
        }
        Ok(())
    }
}

/// Returns false if the upgrade has deleted the object, as helm does with what a chart no longer has.
async fn verify_one(api: &Api, crd: &Crd, wanted: Object, namespace: &str) -> Result<bool, StepError> {
    let Some(api_version) = crd.api_version(wanted.api_version()) else {
        return Err(Failure::new("no version of its CRD is served any more").into());
    };
    let mut value = wanted.into_value();
    let server_set = json!({"resourceVersion": null, "uid": null, "managedFields": null, "selfLink": null});
    json_patch::merge(&mut value, &json!({"apiVersion": api_version, "metadata": server_set, "status": Value::Null}));
    let wanted = Object::try_from(value).map_err(|cause| Failure::new(cause.to_string()))?;
    let resource = api.locate(&wanted, namespace).await?;
    let read = api.call(Request::get(resource.item(wanted.name().unwrap_or_default()))).await?;
    if read.response.is_not_found() {
        return Ok(false);
    }
    check_accepted("it can no longer be read: ", &wanted, &read)?;
    let pruned = pruned_fields(wanted.value(), &read.response.body());
    if !pruned.is_empty() {
        let paths = pruned.iter().map(|field| &field.path).join(", ");
        let failure = Failure::new(format!("the new schema prunes {paths} from the stored object"));
        return Err(failure.seen_in(&read).into());
    }
    // From 1.30 an update may keep invalid values that it does not change, so only a create shows what the schema refuses.
    let trial = api.call(Request::post(&resource.collection, wanted.value()).dry_run()).await?;
    if trial.response.status == http::StatusCode::UNPROCESSABLE_ENTITY {
        check_accepted("the new schema refuses the stored object: ", &wanted, &trial)?;
    }
    Ok(true)
}

fn is_row_of(row: &Row, stored: &Object) -> bool {
    let header = &row.manifest.header;
    (header.group(), header.kind(), header.name()) == (stored.group(), stored.kind(), stored.name())
        && stored.namespace().is_none_or(|namespace| namespace == row.object_namespace())
}
