//! On an existing cluster, admission may miss an object that the runner has held back, or has put elsewhere.

use std::sync::Arc;

use crate::{
    api::{Request, Resource},
    model::{Fault, Object},
    session::{Finding, Session, Stopped},
};

/// Skips an object that was refused for want of one of those.
pub(super) async fn excuse_if_dependent(
    session: &Session,
    finding: &mut Finding,
    withheld: &[Arc<Object>],
) -> Result<(), Fault> {
    let Err(Stopped::Failed(failure)) = &finding.outcome else { return Ok(()) };
    let Some((_, cause)) = failure
        .message
        .strip_prefix("got 403")
        .and_then(|said| said.split_once(" is forbidden: "))
    else {
        return Ok(());
    };
    let words: Vec<_> = cause.split([' ', '"', '/', ':', ',']).collect();
    let is_named = |object: &&Arc<Object>| {
        cause.to_lowercase().contains(&object.kind().to_lowercase())
            && object.name().is_some_and(|name| words.contains(&name))
    };
    let mut needed = withheld.iter().find(is_named).map(|object| format!("{object}, which was skipped"));
    let own = session.namespace.id();
    if let Some(&[_, _, name]) = words.windows(3).find(|three| three[..2] == ["account", own]) {
        let account = Resource::item_in("/api/v1/namespaces/default/serviceaccounts", name);
        if session.api().send(&Request::get(account)).await?.is_success() {
            needed = Some(format!("ServiceAccount {name} of `default`, where it may not be created"));
        }
    }
    if let Some(needed) = needed {
        finding.outcome = Err(Stopped::Skipped(format!("on an existing cluster, it needs {needed}")));
    }
    Ok(())
}
