//! On an existing cluster, admission may miss an object that the runner has held back, or has put elsewhere.

use super::{Installer, Row};
use crate::{
    api::{Request, Resource},
    model::{Fault, Object},
    session::Stopped,
};

impl Installer<'_> {
    /// Skips an object that was refused for want of one of those.
    pub(super) async fn excuse_if_withheld(&self, row: &mut Row, others: &[Row]) -> Result<(), Fault> {
        let Err(Stopped::Failed(failure)) = &row.finding.outcome else { return Ok(()) };
        if self.session.testbed.cluster.is_disposable() || !failure.message.starts_with("got 403") {
            return Ok(());
        }
        let skipped = others.iter().filter(|other| matches!(other.finding.outcome, Err(Stopped::Skipped(_))));
        let needed = skipped
            .map(|other| &other.manifest.header)
            .find(|object| is_needed(&failure.message, object));
        let mut needed = needed.map(|object| format!("{object}, which was skipped"));
        let words: Vec<_> = words_of(&failure.message).collect();
        let own = self.session.namespace.id();
        if let Some(&[_, _, name]) = words.windows(3).find(|three| three[..2] == ["account", own]) {
            let account = Resource::item_in("/api/v1/namespaces/default/serviceaccounts", name);
            if self.session.api().send(&Request::get(account)).await?.is_success() {
                needed = Some(format!("ServiceAccount {name} of `default`, where it may not be created"));
            }
        }
        if let Some(needed) = needed {
            row.skip(format!("on an existing cluster, it needs {needed}"));
        }
        Ok(())
    }
}

/// Whether admission, in refusing something with `message`, misses `object`.
pub(super) fn is_needed(message: &str, object: &Object) -> bool {
    let Some((_, cause)) = message.split_once(" is forbidden: ") else { return false };
    cause.to_lowercase().contains(&object.kind().to_lowercase())
        && words_of(cause).any(|word| Some(word) == object.name())
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '"', '/', ':', ','])
}
