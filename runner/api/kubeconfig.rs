use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::{AuthInfo, Kubeconfig};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Actor;
use crate::{
    host::write_private,
    model::{Fault, FaultContext, Problem, causes},
};

/// The address of a cluster and the credentials for it: a kubeconfig with one context.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub(super) kubeconfig: Kubeconfig,
}

impl Access {
    /// The arguments after `server` are PEM.
    pub fn with_certificate(server: &str, authority: &str, certificate: &str, key: &str) -> Result<Self, Fault> {
        let user =
            json!({"client-certificate-data": STANDARD.encode(certificate), "client-key-data": STANDARD.encode(key)});
        Self::new(server, authority, &user)
    }

    pub fn with_bearer(server: &str, authority: &str, token: &str) -> Result<Self, Fault> {
        Self::new(server, authority, &json!({"token": token}))
    }

    fn new(server: &str, authority: &str, user: &serde_json::Value) -> Result<Self, Fault> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "kubematrix",
            "contexts": [{"name": "kubematrix", "context": {"cluster": "kubematrix", "user": "kubematrix"}}],
            "clusters": [{
                "name": "kubematrix",
                "cluster": {"server": server, "certificate-authority-data": STANDARD.encode(authority)},
            }],
            "users": [{"name": "kubematrix", "user": user}],
        });
        Ok(Self { kubeconfig: serde_json::from_value(kubeconfig).doing("build a kubeconfig")? })
    }

    /// From a kubeconfig that a provider wrote.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let kubeconfig = Kubeconfig::from_yaml(text).doing("read the cluster's kubeconfig")?;
        if kubeconfig.current_context.is_none() || kubeconfig.auth_infos.is_empty() || !text.ends_with('\n') {
            return Err(Fault::bad_reply("the cluster's kubeconfig is incomplete"));
        }
        Ok(Self { kubeconfig })
    }

    pub fn read(path: &Path) -> Result<Self, Fault> {
        Self::parse(&std::fs::read_to_string(path).doing("read the cluster's kubeconfig")?)
    }

    /// One context of `file`, or of the user's own kubeconfig. No other context's credentials are kept.
    pub fn of_context(file: Option<&Path>, name: &str) -> Result<Self, Problem> {
        let unreadable = |error| Problem::new(format!("cannot read the kubeconfig: {}", causes(&error)));
        let mut kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unreadable)?;
        let names: Vec<_> = kubeconfig.contexts.iter().map(|named| named.name.clone()).collect();
        kubeconfig.contexts.retain(|named| named.name == name);
        let context = kubeconfig.contexts.first().and_then(|named| named.context.clone());
        let context = context.ok_or_else(|| Problem::unknown("context", name, &names))?;
        kubeconfig.clusters.retain(|named| named.name == context.cluster);
        kubeconfig.auth_infos.retain(|named| Some(&named.name) == context.user.as_ref());
        kubeconfig.current_context = Some(name.to_owned());
        Ok(Self { kubeconfig })
    }

    /// A kubectl command that the user can run to delete an object.
    pub fn deletion_command(&self, resource: &str, name: &str) -> String {
        let context = self.kubeconfig.current_context.as_deref().unwrap_or_default();
        shell_words::join(["kubectl", "--context", context, "delete", resource, name])
    }

    /// The same cluster, as whoever `token` is for.
    pub fn with_token(&self, token: &str) -> Self {
        let mut kubeconfig = self.kubeconfig.clone();
        for named in &mut kubeconfig.auth_infos {
            named.auth_info = Some(AuthInfo { token: Some(token.into()), ..AuthInfo::default() });
        }
        Self { kubeconfig }
    }

    /// The same credentials, which now act as `actor`.
    pub fn acting_as(&self, Actor { user, groups }: &Actor) -> Self {
        let mut kubeconfig = self.kubeconfig.clone();
        for auth in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
            auth.impersonate = Some(user.clone());
            auth.impersonate_groups = (!groups.is_empty()).then(|| groups.clone());
        }
        Self { kubeconfig }
    }

    /// The server's host and port, and the CA certificate as PEM.
    pub fn server(&self) -> Result<(String, u16, Vec<u8>), Fault> {
        let cluster = self.kubeconfig.clusters.first().and_then(|named| named.cluster.as_ref());
        let found = cluster.and_then(|cluster| {
            let url = url::Url::parse(cluster.server.as_deref()?).ok()?;
            let authority = match &cluster.certificate_authority_data {
                Some(data) => STANDARD.decode(data).ok()?,
                None => std::fs::read(cluster.certificate_authority.as_ref()?).ok()?,
            };
            Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?, authority))
        });
        found.ok_or_else(|| {
            Fault::unavailable("the kubeconfig lacks the cluster's address or its authority's certificate")
        })
    }

    /// Keys and JWTs are redacted by their shape, but static tokens and passwords have none.
    pub(super) fn learn_secrets(&self) {
        for user in self.kubeconfig.auth_infos.iter().map(|named| json!(named.auth_info)) {
            let credentials = ["token", "password"].into_iter().filter_map(|key| user[key].as_str());
            credentials.for_each(crate::secrets::learn);
        }
    }

    /// The same cluster at another address.
    pub fn at(mut self, server: &str) -> Self {
        for cluster in self.kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            cluster.server = Some(server.to_owned());
        }
        self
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
