//! The keys of one cluster. They are made anew for each, and live only in its private directory.

use std::path::Path;

use super::services::KUBERNETES_SERVICE_IP;
use crate::{
    api::Access,
    cluster::pki::{Authority, Identity, key_pair},
    host::write_private,
    model::Fault,
};

pub(super) struct Credentials(Authority);

impl Credentials {
    pub fn write(dir: &Path) -> Result<Self, Fault> {
        let authority = Authority::new("kubematrix")?;
        let front_proxy = Authority::new("kubematrix front proxy")?;
        let hosts = ["127.0.0.1", "localhost", KUBERNETES_SERVICE_IP, "kubernetes.default.svc"];
        let identities = [
            ("ca", authority.identity()),
            ("apiserver", authority.server("kube-apiserver", &hosts)?),
            ("front-proxy-ca", front_proxy.identity()),
            ("front-proxy", front_proxy.client("front-proxy-client", "kubematrix", None)?),
        ];
        for (name, Identity { certificate, key }) in identities {
            write_private(&dir.join(format!("{name}.crt")), certificate.as_bytes())?;
            write_private(&dir.join(format!("{name}.key")), key.as_bytes())?;
        }
        let (private, public) = key_pair()?;
        write_private(&dir.join("sa.key"), private.as_bytes())?;
        write_private(&dir.join("sa.pub"), public.as_bytes())?;
        Ok(Self(authority))
    }

    /// Full access, under the name `user`, and in `group` too.
    pub fn access(&self, user: &str, group: Option<&str>, port: u16) -> Result<Access, Fault> {
        self.access_in(user, "system:masters", group, port)
    }

    pub fn access_in(&self, user: &str, group: &str, second_group: Option<&str>, port: u16) -> Result<Access, Fault> {
        let Identity { certificate, key } = self.0.client(user, group, second_group)?;
        let server = format!("https://127.0.0.1:{port}");
        Access::with_certificate(&server, &self.0.identity().certificate, &certificate, &key)
    }
}
