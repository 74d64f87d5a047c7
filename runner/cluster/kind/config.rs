//! The config that kind is given: the user's own, if any, with a column's settings added.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    cluster::{Flag, Settings},
    input::{Document, InputError},
    model::Problem,
};

const LOOPBACK: &str = "127.0.0.1";

/// Only what kubematrix reads or sets is typed. kind checks the rest.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KindConfig {
    nodes: Vec<Node>,
    networking: Networking,
    feature_gates: BTreeMap<String, bool>,
    kubeadm_config_patches: Vec<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Node {
    role: NodeRole,
    extra_port_mappings: Vec<PortMapping>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum NodeRole {
    #[default]
    ControlPlane,
    Worker,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PortMapping {
    listen_address: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Networking {
    #[serde(skip_serializing_if = "Option::is_none")]
    api_server_address: Option<String>,
    #[serde(rename = "disableDefaultCNI")]
    disable_default_cni: bool,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl KindConfig {
    pub fn new(settings: &Settings) -> Result<Self, Box<InputError>> {
        let document = settings.kind.config.as_deref().map(Document::read).transpose()?;
        let mut config: Self = document.as_ref().map(Document::parse).transpose()?.flatten().unwrap_or_default();
        let refuse = |problem| InputError::about(document.as_ref().map_or("kind", Document::name), problem);

        config.rest.entry("kind").or_insert("Cluster".into());
        config.rest.entry("apiVersion").or_insert("kind.x-k8s.io/v1alpha4".into());
        if config.nodes.is_empty() {
            let workers = settings.kind.nodes.map_or(0, |nodes| nodes.get() - 1);
            let worker = Node { role: NodeRole::Worker, ..Node::default() };
            config.nodes = [vec![Node::default()], vec![worker; workers.into()]].concat();
        } else if settings.kind.nodes.is_some() {
            return Err(refuse(Problem::new("it lists its own nodes").hint("remove `kind.nodes` from matrix.yaml")));
        }

        // kind's default for the apiserver is loopback, but for other ports it is every interface.
        let ports = config.nodes.iter_mut().flat_map(|node| &mut node.extra_port_mappings);
        let addresses = ports.map(|port| &*port.listen_address.get_or_insert_with(|| LOOPBACK.into()));
        let is_public = |address: &&String| !address.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if let Some(address) = addresses.chain(&config.networking.api_server_address).find(is_public) {
            let problem = Problem::new(format!("it would publish a port on {address}"));
            return Err(refuse(problem.hint(format!("test clusters listen on loopback only: use {LOOPBACK}"))));
        }

        config.feature_gates.extend(settings.feature_gates.clone());
        let arguments = |flags: &[Flag]| flags.iter().map(Flag::split).collect::<Value>();
        let flags = &settings.flags;
        if *flags != Default::default() {
            let patch = json!({
                "kind": "ClusterConfiguration",
                "apiServer": {"extraArgs": arguments(&flags.apiserver)},
                "controllerManager": {"extraArgs": arguments(&flags.controller_manager)},
                "etcd": {"local": {"extraArgs": arguments(&flags.etcd)}},
            });
            config.kubeadm_config_patches.push(patch.to_string());
        }
        Ok(config)
    }

    /// How many nodes become Ready by themselves. With no CNI, none does until a suite installs one.
    pub fn ready_nodes(&self) -> usize {
        if self.networking.disable_default_cni { 0 } else { self.nodes.len() }
    }
}
