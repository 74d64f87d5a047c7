//! `--out`, whose default moves to the cache if `helm package` would ship it.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use clap::builder::{PathBufValueParser, TypedValueParser};
use sha2::{Digest, Sha256};

use super::options::cache_dir;
use crate::{input::chart_that_packages, report::print_warning};

const DEFAULT: &str = "results";

#[derive(Default, clap::Args)]
pub(super) struct OutFlag {
    /// The directory for reports and logs [default: results, or one in the cache if a chart's package would hold that]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[arg(skip)]
    chosen: OnceLock<PathBuf>,
}

impl OutFlag {
    pub fn is_given(&self) -> bool {
        self.out.is_some()
    }

    pub fn dir(&self) -> &Path {
        self.chosen
            .get_or_init(|| self.out.clone().or_else(outside_chart).unwrap_or_else(|| DEFAULT.into()))
    }

    /// Warns, once the reports are written, if their directory is in a chart or was moved out of one.
    pub fn warn_about_chart(&self) {
        let wanted = self.out.as_deref().unwrap_or(DEFAULT.as_ref());
        let Some(chart) = chart_that_packages(wanted) else { return };
        let (wanted, chart) = (wanted.display(), chart.display());
        print_warning(match self.is_given() {
            true => format!("`helm package` would ship {wanted}; list it in {chart}/.helmignore"),
            false => format!(
                "the reports are not in {wanted}, which `helm package` would ship; to have them there, list it in {chart}/.helmignore"
            ),
        });
    }
}

/// Parses a path to earlier results. `results` stands for the directory in the cache, if they were written there.
pub(super) fn results_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| {
        let is_moved = |dir: &PathBuf| path == Path::new(DEFAULT) && !path.exists() && dir.exists();
        outside_chart().filter(is_moved).unwrap_or(path)
    })
}

/// The directory in the cache that replaces `results` inside a chart. It is the same for every run in one working
/// directory, so that `--reuse` and `report` can name it.
fn outside_chart() -> Option<PathBuf> {
    chart_that_packages(DEFAULT.as_ref())?;
    let here = std::env::current_dir().ok()?;
    let digest = hex::encode(&Sha256::digest(here.as_os_str().as_encoded_bytes())[..4]);
    let name = format!("{}-{digest}", here.file_name().unwrap_or_default().display());
    Some(cache_dir()?.join(DEFAULT).join(name))
}
