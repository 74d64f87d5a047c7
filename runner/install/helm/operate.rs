//! `helm uninstall` and `helm test`, which act on a stored release and run its hooks.

use super::{Chart, HelmVerb, run::Ending};
use crate::{
    install::{Installer, Row, not_exercised::not_exercised},
    model::Place,
    session::NotPassed,
};

impl Installer<'_> {
    /// `rows` are the release's. Returns what the hooks' Pods were assumed to have.
    pub(in crate::install) async fn operate(
        &mut self,
        chart: &Chart,
        namespace: &str,
        verb: HelmVerb,
        rows: &[Row],
    ) -> Result<Vec<String>, NotPassed> {
        let keys = self.keys_of(rows).await?;
        let run = self.start_helm(chart, namespace, verb).await?;
        let row_of = |key| keys.iter().find(|(own, _)| own == key).map(|(_, row)| *row);
        let name_of = |key| row_of(key).map_or("a hook", |row| &row.result.name);
        let whole = Place::whole(chart.path.display());
        match &run.ending {
            Ending::Succeeded => {
                run.log.check_deletions(&keys, true)?;
                Ok(run.assumptions().map(|what| not_exercised(what).reason).collect())
            }
            Ending::Failed { error, .. } => {
                run.log.check_deletions(&keys, false)?;
                Err(run.failure(format!("helm {verb} fails: {error}")).at(&whole))
            }
            Ending::Stuck(key, reason) => {
                let ending = if verb == HelmVerb::Test { "fails" } else { "can never finish" };
                let failure = run.failure(format!("helm {verb} {ending}: {}: {reason}", name_of(key)));
                Err(failure.at(row_of(key).map_or(&whole, |row| &row.manifest.place)))
            }
            Ending::NotExercised(key, skip) => Err(NotPassed::Skipped(skip.clone().context(name_of(key)))),
        }
    }
}
