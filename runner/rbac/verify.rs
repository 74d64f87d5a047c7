//! `rbac --verify`: what a run with only the least roles has shown, and what to try next.

use std::collections::BTreeMap;

use super::{LeastRoles, least_roles};
use crate::{
    model::Problem,
    results::{ApiCall, CallRecord, ClusterInfo, Results, Roles},
};

pub struct Verification<'a> {
    /// The results that the roles came from, with the calls of each round so far.
    pub results: Results,
    process: Option<&'a str>,
    pub roles: Vec<LeastRoles>,
}

pub enum Round {
    /// The roles have grown, so the tests must run again.
    Widened,
    /// A process made no call, so nothing is known of its roles.
    Unused(String),
    /// A call was forbidden that no role can allow.
    Forbidden(String),
    /// The roles cover every call.
    Enough,
}

impl<'a> Verification<'a> {
    pub fn of(results: Results, process: Option<&'a str>) -> Result<Self, Problem> {
        let roles = least_roles(&results, process)?;
        if let Some(LeastRoles { caller, .. }) = roles
            .iter()
            .find(|one| one.caller.process.is_none() || one.caller.service_account().is_none())
        {
            let hint = "only a `start` step with a `deployment` or a `serviceAccount` can be given roles; name one with --process";
            return Err(Problem::new(format!("the roles of {caller} cannot be verified")).hint(hint));
        }
        Ok(Self { results, process, roles })
    }

    pub fn roles_by_user(&self) -> BTreeMap<String, Roles> {
        self.roles
            .iter()
            .filter_map(|one| Some((one.caller.user.clone()?, one.roles.clone())))
            .collect()
    }

    /// Takes in a run with [`Self::roles_by_user`].
    pub fn add(&mut self, run: &Results) -> Result<Round, Problem> {
        let tried = self.roles_by_user();
        let is_tried = |call: &&ApiCall| {
            call.caller.process.is_some() && call.caller.user.as_ref().is_some_and(|user| tried.contains_key(user))
        };
        let calls = Vec::from_iter(run.clusters.iter().flat_map(|cluster| &cluster.record.calls).filter(is_tried));
        if let Some(idle) = self
            .roles
            .iter()
            .find(|one| !calls.iter().any(|call| call.caller.user == one.caller.user))
        {
            return Ok(Round::Unused(idle.caller.to_string()));
        }
        // Even with no denial, a binding that was made after the start may have allowed a call.
        for ClusterInfo { column, record, .. } in &run.clusters {
            // The run's grants are the roles under test.
            let record = CallRecord {
                calls: record.calls.iter().filter(is_tried).cloned().collect(),
                implied: record.implied.clone(),
                ..CallRecord::default()
            };
            match self.results.clusters.iter_mut().find(|known| known.column == *column) {
                Some(known) => known.record.absorb(record),
                None => self.results.clusters.push(ClusterInfo { record, ..ClusterInfo::new(column.clone()) }),
            }
        }
        self.roles = least_roles(&self.results, self.process)?;
        Ok(match calls.iter().find(|call| call.denied) {
            _ if self.roles_by_user() != tried => Round::Widened,
            Some(denied) => Round::Forbidden(denied.caller.denial(&denied.verb, &denied.endpoint, denied.refusal)),
            None => Round::Enough,
        })
    }
}
