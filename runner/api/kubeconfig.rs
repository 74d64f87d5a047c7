use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::Kubeconfig;
use serde_json::json;

use crate::{
    fault::{Doing, Fault},
    host::write_private,
};

/// The address of a cluster and the credentials for it: a kubeconfig with one context.
#[derive(Clone)]
pub struct Access {
    pub(super) kubeconfig: Kubeconfig,
}

impl Access {
    /// The arguments after `server` are PEM.
    pub fn with_certificate(server: &str, authority: &str, certificate: &str, key: &str) -> Result<Self, Fault> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "kubematrix",
            "contexts": [{"name": "kubematrix", "context": {"cluster": "kubematrix", "user": "kubematrix"}}],
            "clusters": [{
                "name": "kubematrix",
                "cluster": {"server": server, "certificate-authority-data": STANDARD.encode(authority)},
            }],
            "users": [{
                "name": "kubematrix",
                "user": {
                    "client-certificate-data": STANDARD.encode(certificate),
                    "client-key-data": STANDARD.encode(key),
                },
            }],
        });
        Ok(Self { kubeconfig: serde_json::from_value(kubeconfig).doing("build a kubeconfig")? })
    }

    /// Writes a kubeconfig file whose default namespace is `namespace`.
    pub fn write(&self, path: &Path, namespace: &str) -> Result<(), Fault> {
        let mut kubeconfig = self.kubeconfig.clone();
        for context in kubeconfig.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
            context.namespace = Some(namespace.to_owned());
        }
        write_private(path, &serde_json::to_vec_pretty(&kubeconfig).doing("build a kubeconfig")?)
    }
}
