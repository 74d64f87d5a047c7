//! Names the removal behind a refusal. It is advice alone: the verdict is always the server's.

use std::{fmt, sync::LazyLock};

use crate::{
    api::guess_plural,
    model::{Column, Minor},
    results::{Cell, Endpoint, Exchange, Peer},
};

pub(super) struct RemovedApi {
    removed_in: Minor,
    api_version: &'static str,
    kind: &'static str,
    resource: String,
    replacement: &'static str,
    replacement_since: Minor,
}

static TABLE: LazyLock<Vec<RemovedApi>> =
    LazyLock::new(|| include_str!("removed_apis.txt").lines().filter_map(parse).flatten().collect());

fn parse(line: &'static str) -> Option<Vec<RemovedApi>> {
    let minor = |word: &str| word.strip_prefix("1.")?.parse().ok().map(Minor);
    let [removed_in, api_version, replacement, since, ref kinds @ ..] = Vec::from_iter(line.split(' '))[..] else {
        return None;
    };
    let (removed_in, replacement_since) = (minor(removed_in)?, minor(since)?);
    let api = |&kind: &&'static str| RemovedApi {
        removed_in,
        api_version,
        kind,
        resource: guess_plural(kind),
        replacement,
        replacement_since,
    };
    Some(kinds.iter().map(api).collect())
}

impl RemovedApi {
    fn removed_by(column: &Column) -> impl Iterator<Item = &'static Self> {
        TABLE.iter().filter(|api| api.removed_in <= column.version.release.minor)
    }

    /// The removed APIs that a cell's request, or its kubectl, helm or client-go, did not find.
    pub fn explaining(cell: &Cell) -> Vec<&'static Self> {
        if cell.status.works() != Some(false) {
            return Vec::new();
        }
        let exchange = cell.step.as_ref().and_then(|step| step.exchange.as_ref());
        let texts = cell.message.iter().chain(exchange.map(|exchange| &exchange.answer));
        let texts = Vec::from_iter(texts.filter(|text| text.contains("no matches for kind")));
        let is_cause = |api: &&Self| {
            exchange.is_some_and(|exchange| api.is_refused_in(exchange))
                || texts.iter().any(|text| api.is_named_in(text))
        };
        Self::removed_by(&cell.column).filter(is_cause).collect()
    }

    pub fn at(endpoint: &Endpoint, column: &Column) -> Option<&'static Self> {
        let Endpoint::Resource { group, version, resource } = endpoint else { return None };
        Self::removed_by(column).find(|api| {
            api.api_version.split_once('/') == Some((group, version))
                && resource.split('/').next() == Some(&api.resource)
        })
    }

    fn is_refused_in(&self, Exchange { peer, request, answer }: &Exchange) -> bool {
        let resource = || {
            let path = request.split_whitespace().nth(1)?.split('?').next()?;
            let rest = path.strip_prefix("/apis/")?.strip_prefix(self.api_version)?.strip_prefix('/')?;
            rest.split('/').nth(if rest.starts_with("namespaces/") { 2 } else { 0 })
        };
        *peer == Peer::Server && answer.starts_with("404") && resource() == Some(&self.resource)
    }

    fn is_named_in(&self, text: &str) -> bool {
        text.contains(&format!("no matches for kind \"{}\" in version \"{}\"", self.kind, self.api_version))
    }
}

impl fmt::Display for RemovedApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { removed_in, api_version, kind, replacement, replacement_since, .. } = self;
        write!(f, "{api_version} {kind} was removed in {removed_in}; use {}", replacement.replace('_', " "))?;
        if *replacement_since > Minor::OLDEST { write!(f, " (from {replacement_since})") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Status, StepFailure, sample::cell};

    fn advice(version: &str, peer: Peer, request: &str, answer: &str) -> Vec<String> {
        let exchange = Some(Exchange { peer, request: request.into(), answer: answer.into() });
        let step = Some(StepFailure { file: String::new(), line: 0, exchange, differences: Vec::new() });
        let cell = Cell { step, ..cell("t", version, Status::Failed) };
        RemovedApi::explaining(&cell).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn only_a_404_after_the_removal_is_blamed_on_it() {
        let request = "POST /apis/batch/v1beta1/namespaces/a/cronjobs?dryRun=All\n{}";
        let removed = ["batch/v1beta1 CronJob was removed in 1.25; use batch/v1 (from 1.21)"];
        assert_eq!(advice("1.25.0", Peer::Server, request, "404 Not Found"), removed);
        assert!(advice("1.24.0", Peer::Server, request, "404 Not Found").is_empty());
        assert!(advice("1.25.0", Peer::Server, request, "403 Forbidden").is_empty());
        assert!(advice("1.25.0", Peer::Server, "GET /apis/batch/v1beta1/namespaces/cronjobs/jobs", "404").is_empty());
        let said = r#"error: no matches for kind "CronJob" in version "batch/v1beta1""#;
        assert_eq!(advice("1.34.0", Peer::Command, "kubectl apply", said), removed);
    }

    #[test]
    fn every_line_of_the_table_is_read() {
        for line in include_str!("removed_apis.txt").lines().filter(|line| !line.starts_with('#')) {
            assert!(parse(line).is_some_and(|apis| !apis.is_empty()), "{line}");
        }
    }
}
