//! Loads a `start` step.

use super::{
    Loaded,
    action_load::one_of,
    step_file::{ReadyEntry, StartEntry},
    step_load::StepLoader,
};
use crate::{
    expression::{Pattern, Template, Texts},
    input::{Located, Position},
    steps::{Action, Build, NamespacedName, ReadyCheck, RunsAs, StartStep, deployment::DeploymentRef},
};

/// The variables that differ between the starts that share one build.
const VARYING: [&str; 3] = ["version", "namespace", "id"];

impl StepLoader<'_> {
    pub(super) fn start(&self, entry: StartEntry, at: Position) -> Loaded<Action> {
        let variables: &[&str] = if entry.build.is_some() { &["ports", "certs", "bin"] } else { &["ports", "certs"] };
        let runs_as = self.runs_as(&entry, variables)?;
        let StartEntry { name, build, run, env, ports, ready, webhook_port, .. } = entry;
        let port = |name: &str, at| self.locate(at, one_of("port", name, &ports));
        let ready_check = |Located { value, at }| match value {
            ReadyEntry { log: Some(pattern), port: None, path: None } => {
                self.locate(at, Pattern::regex(&pattern)).map(ReadyCheck::Log)
            }
            ReadyEntry { log: None, port: Some(name), path } => Ok(ReadyCheck::Port { name: port(&name, at)?, path }),
            _ => Err(self.file.error(
                at,
                "this is not a readiness check",
                "give `log`, or `port` with an optional `path`",
            )),
        };
        Ok(Action::Start(Box::new(StartStep {
            command: self.command(run, env, at, variables)?,
            build: build.map(|line| self.build(line, at)).transpose()?,
            ready: ready.map(ready_check).transpose()?,
            webhook_port: webhook_port.map(|name| port(&name, name.at)).transpose()?,
            runs_as,
            name,
            ports,
        })))
    }

    fn build(&self, line: Template, at: Position) -> Loaded<Build> {
        let command = self.command(line, None::<Texts>, at, &["bin"])?;
        let uses = |name: &&str| command.line.texts().iter().any(|text| text.expressions().any(|one| one.uses(name)));
        match VARYING.into_iter().find(uses) {
            Some(name) => {
                Err(self
                    .file
                    .error(at, format!("`build` runs only once, so it has no `{name}`"), "use a `run` step"))
            }
            None => Ok(Build::new(command)),
        }
    }

    fn runs_as(&self, entry: &StartEntry, variables: &[&str]) -> Loaded<RunsAs> {
        let StartEntry { deployment, container, args, service_account, in_cluster, .. } = entry;
        let Some(deployment) = deployment else {
            if let Some(at) = container.as_ref().map(|name| name.at).or(args.as_ref().map(|args| args.at)) {
                return Err(self.file.error(at, "this has no effect without `deployment`", "put arguments in `run`"));
            }
            return match (service_account, in_cluster.as_ref().filter(|flag| flag.value)) {
                (None, None) => Ok(RunsAs::Admin),
                (None, Some(flag)) => Err(self.file.error(
                    flag.at,
                    "`inCluster` needs a `serviceAccount`",
                    "name the one that its Pod has",
                )),
                (Some(name), flag) => {
                    Ok(RunsAs::Account { name: self.namespaced("ServiceAccount", name)?, in_cluster: flag.is_some() })
                }
            };
        };
        if let Some(at) = service_account.as_ref().map(|name| name.at).or(in_cluster.as_ref().map(|flag| flag.at)) {
            return Err(self
                .file
                .error(at, "`deployment` gives the process its account, as in a Pod", "remove this"));
        }
        self.check_texts(args.iter().flat_map(|args| &args.value), variables)?;
        Ok(RunsAs::Deployment(DeploymentRef {
            name: self.namespaced("Deployment", deployment)?,
            container: container.as_ref().map(|name| name.value.clone()),
            args: args.as_ref().map(|args| args.iter().map(|word| word.value.clone()).collect()),
        }))
    }

    fn namespaced(&self, kind: &str, text: &Located<String>) -> Loaded<NamespacedName> {
        match text.split_once('/') {
            Some((namespace, name)) => Ok(NamespacedName { namespace: namespace.to_owned(), name: name.to_owned() }),
            None => Err(self.file.error(text.at, format!("the {kind} has no namespace"), "write NAMESPACE/NAME")),
        }
    }
}
