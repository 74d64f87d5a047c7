//! The `start` step as it is written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::step_file::Texts;
use crate::{
    expression::{Pattern, Template},
    input::Located,
    model::Problem,
    steps::{Command, Ready, ServiceAccount, Start},
};

/// A controller under test, as a local process.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StartEntry {
    /// Names it in messages, and its log file.
    pub name: String,
    /// A shell script, or a list of a program and its arguments. Expressions also see `ports` and `certs`.
    pub run: Template,
    pub env: Option<Texts>,
    /// `NAMESPACE/NAME` of the ServiceAccount that it runs as. Default: full access.
    pub service_account: Option<Located<String>>,
    /// Put that account's token where a Pod has it, for code that loads only the in-cluster configuration. Linux only.
    pub in_cluster: Option<Located<bool>>,
    /// Names for free ports.
    #[serde(default)]
    pub ports: Vec<String>,
    pub ready: Option<Located<ReadyEntry>>,
    /// The port of its webhook server. The webhooks installed before are pointed at it.
    pub webhook_port: Option<Located<String>>,
}

/// When it is ready: `log`, or `port` with an optional `path`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadyEntry {
    /// A regular expression that its output matches.
    log: Option<String>,
    /// One of `ports`, which is open.
    port: Option<String>,
    /// A path on that port, which answers a plain HTTP GET with a 2xx.
    path: Option<String>,
}

impl StartEntry {
    pub fn finish(self, command: Command) -> Result<Start, Located<Problem>> {
        let port = |name: String| match self.ports.contains(&name) {
            true => Ok(name),
            false => Err(Problem::unknown("port", &name, &self.ports)),
        };
        let account = |text: String| {
            let Some((namespace, name)) = text.split_once('/') else {
                return Err(Problem::new("the ServiceAccount has no namespace").hint("write NAMESPACE/NAME"));
            };
            Ok(ServiceAccount { namespace: namespace.to_owned(), name: name.to_owned() })
        };
        let ready = |entry| match entry {
            ReadyEntry { log: Some(pattern), port: None, path: None } => Pattern::regex(&pattern).map(Ready::Log),
            ReadyEntry { log: None, port: Some(name), path } => port(name).map(|name| Ready::Port { name, path }),
            _ => {
                Err(Problem::new("this is not a readiness check").hint("give `log`, or `port` with an optional `path`"))
            }
        };
        let in_cluster = |is_set| match self.service_account {
            None if is_set => {
                Err(Problem::new("`inCluster` needs a `serviceAccount`").hint("name the one that its Pod has"))
            }
            _ => Ok(is_set),
        };
        Ok(Start {
            in_cluster: convert(self.in_cluster, in_cluster)?.unwrap_or_default(),
            service_account: convert(self.service_account, account)?,
            ready: convert(self.ready, ready)?,
            webhook_port: convert(self.webhook_port, port)?,
            name: self.name,
            ports: self.ports,
            command,
        })
    }
}

fn convert<T, U>(
    value: Option<Located<T>>,
    by: impl Fn(T) -> Result<U, Problem>,
) -> Result<Option<U>, Located<Problem>> {
    value
        .map(|Located { value, at }| by(value).map_err(|value| Located { value, at }))
        .transpose()
}
