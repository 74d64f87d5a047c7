//! Fills in, as a results.json is read, what the release that wrote it did not store.

use std::collections::HashSet;

use lazy_regex::regex_is_match;
use serde::{Deserialize, Deserializer};

use super::{Exchange, Peer, Results, Status, model::NO_SUCH_ROW};
use crate::judge::Rule;

impl Results {
    /// Marks fillers, which are stored as a message alone. Results of 0.1.0 have no rules, so the inputs that they left
    /// untested get one here.
    pub fn migrate(&mut self) {
        let passed = self.results.iter().filter(|cell| cell.status == Status::Passed);
        let has_passes: HashSet<_> = passed.map(|cell| (cell.suite.clone(), cell.column.clone())).collect();
        let inputs = self.suites.iter().filter(|suite| suite.install);
        let input_rows: HashSet<_> =
            inputs.filter_map(|suite| Some((&suite.name, &suite.tests.first()?.name))).collect();
        for cell in self.results.iter_mut().filter(|cell| cell.status == Status::Skipped) {
            let message = cell.message.as_deref().unwrap_or_default();
            cell.is_filler = message == NO_SUCH_ROW;
            if message.starts_with("it cannot be used: ") {
                cell.rule.get_or_insert(Rule::UnusableInput);
            } else if input_rows.contains(&(&cell.suite, &cell.test))
                && has_passes.contains(&(cell.suite.clone(), cell.column.clone()))
                && !cell.is_filler
            {
                // helm stopped part way.
                cell.rule.get_or_insert(Rule::NotExercised);
            }
        }
    }
}

/// Results of 0.1.0 have no `peer`, so whatever does not look like an HTTP request is a command.
pub(super) fn exchange<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Exchange>, D::Error> {
    let mut exchange = Option::<Exchange>::deserialize(deserializer)?;
    if let Some(Exchange { peer: peer @ Peer::Server, request, .. }) = &mut exchange
        && !regex_is_match!("^[A-Z]* /", request)
    {
        *peer = Peer::Command;
    }
    Ok(exchange)
}
