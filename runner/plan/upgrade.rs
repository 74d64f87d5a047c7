//! The releases that an upgrade goes through.

use itertools::Itertools;

use crate::{
    binaries::{Release, Resolver},
    input::Abort,
    model::{Interval, Minor, Problem, UpgradePath},
};

/// The releases that `path` names, and between them the newest available patch of each minor.
pub(super) async fn releases(path: &UpgradePath, resolver: &mut Resolver<'_>) -> Result<Vec<Release>, Abort> {
    let mut releases: Vec<Release> = Vec::new();
    for stop in &path.0 {
        let release = resolver.named(*stop).await?;
        if let Some(from) = releases.last().map(|last| last.version) {
            if release.version <= from {
                let problem =
                    Problem::new(format!("{path} goes from {from} to {}, which is no upgrade", release.version));
                return Err(problem.hint("a minor stands for its newest patch; name the patches").into());
            }
            if release.version.minor.0 > from.minor.0 + 1 {
                let between = Interval::of_minors(Minor(from.minor.0 + 1), Minor(release.version.minor.0 - 1));
                releases.extend(resolver.within(&between).await?);
            }
        }
        releases.push(release);
    }
    Ok(releases)
}

/// A warning for each jump over a minor.
pub(super) fn jumps(releases: &[Release]) -> impl Iterator<Item = String> {
    releases.iter().map(|release| release.version).tuple_windows().filter_map(|(from, to)| {
        let skipped = (from.minor.0 + 1..to.minor.0).map(Minor).join(", ");
        let cause = "which Kubernetes does not support; `--update` asks the sources for what matrix.lock lacks";
        (!skipped.is_empty()).then(|| format!("the upgrade from {from} to {to} skips {skipped}, {cause}"))
    })
}
