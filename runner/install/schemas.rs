//! A CRD's schema takes effect a moment after it is written. A verdict on its objects must not depend on that moment.

use std::time::Duration;

use super::Installer;
use crate::{
    api::{CRDS, CrdProbe, Request},
    host::timeout,
    model::Fault,
};

const LIMIT: Duration = Duration::from_secs(120);
/// Before this minor, kubectl and helm validate by the server's OpenAPI document.
const SERVER_VALIDATES_FIELDS: u16 = 25;

#[derive(Default)]
pub(super) struct Schemas {
    /// A CRD has been changed, and the server may still use its old schema.
    is_stale: bool,
    /// Whether the OpenAPI document has every CRD. `None` if nothing is known of the CRDs that the setup made.
    is_published: Option<bool>,
}

impl Schemas {
    pub fn note_write(&mut self, is_update: bool) {
        self.is_stale |= is_update;
        self.is_published = Some(false);
    }
}

impl Installer<'_> {
    /// Call this before a tool that may validate custom resources.
    pub async fn until_schemas_are_current(&mut self) -> Result<(), Fault> {
        let testbed = &self.session.testbed;
        let must_publish = testbed.version().before(SERVER_VALIDATES_FIELDS)
            && match self.schemas.is_published {
                Some(is_published) => !is_published,
                None if testbed.capabilities.is_shared() => false,
                None => {
                    let list = Request::get(CRDS).query("limit", "1").metadata_only();
                    !testbed.api().send(&list).await?.body()["items"][0].is_null()
                }
            };
        if must_publish || self.schemas.is_stale {
            let silent = |_| Fault::timeout("the server did not take up its CRDs in time");
            timeout(LIMIT, self.send_probe(must_publish)).await.map_err(silent)??;
        }
        self.schemas = Schemas { is_stale: false, is_published: Some(true) };
        Ok(())
    }

    /// Returns whether the CRD was updated.
    pub async fn update_crd(&mut self, update: Request) -> bool {
        self.schemas.note_write(true);
        self.try_write(update).await.is_some()
    }

    async fn send_probe(&self, must_publish: bool) -> Result<(), Fault> {
        let probe = CrdProbe::new();
        // If the input's own admission rules refuse the probe, there is nothing to wait for.
        let Some(created) = self.try_write(probe.request.clone()).await else { return Ok(()) };
        let api = self.session.api();
        api.until_served(&created, None).await?;
        if must_publish { probe.until_in_openapi(api, "/openapi/v2").await } else { Ok(()) }
    }
}
