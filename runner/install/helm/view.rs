//! A linked copy of a chart, for helm to read in its place. It has the dependencies that the chart lacks, and ignores
//! kubematrix's own output. The user's tree stays as it is.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use super::{
    Helm,
    dependencies::{DependencyBuilder, local_path},
    error_of, run_without_cluster,
};
use crate::{
    host::Scratch,
    input::{Abort, ChartDependency, ChartFile, IGNORE_FILE, InputError, Origin, OwnFiles, dir_entries},
    model::{FaultContext, Problem},
};

const SUBCHARTS: &str = "charts";
const DEEPEST_DEPENDENCY: usize = 8;

pub(super) struct View {
    scratch: Scratch,
    /// The archives that were built for the view's `charts/`.
    pub built: Vec<PathBuf>,
}

/// What a view is made with.
pub struct Linker<'a, 'b> {
    pub helm: &'a Helm,
    pub builder: &'a mut DependencyBuilder<'b>,
    pub own: &'a OwnFiles,
}

impl View {
    pub fn path(&self) -> PathBuf {
        self.scratch.path().join("chart")
    }
}

impl Linker<'_, '_> {
    /// `None` if helm can read the chart itself. `depth` is how many charts depend on this one in turn.
    pub(super) async fn view(&mut self, chart: &Path, output: &[PathBuf], depth: usize) -> Result<Option<View>, Abort> {
        if !chart.is_dir() {
            return Ok(None);
        }
        let declared = ChartFile::of(chart).dependencies;
        let mut present = if declared.is_empty() { Vec::new() } else { ChartFile::subcharts(chart) };
        // As helm, this goes by names alone. Nothing can be done for a dependency that names no repository.
        let missing = declared
            .iter()
            .filter(|one| !present.iter().any(|(_, file)| file.name == one.name))
            .collect_vec();
        let is_vendored = |one: &ChartDependency| matches!(one.origin(), Origin::Vendored);
        let builds = !missing.is_empty() && !missing.into_iter().any(is_vendored);
        if output.is_empty() && !builds {
            return Ok(None);
        }
        let mut view = View { scratch: Scratch::new()?, built: Vec::new() };
        let (target, activity) = (view.path().join(SUBCHARTS), format!("link the files of {}", chart.display()));
        link_entries(chart, &view.path(), output, builds).doing(&activity)?;
        if !builds {
            return Ok(Some(view));
        }
        fs::create_dir(&target).doing(&activity)?;
        let place = |path: &Path| target.join(path.file_name().unwrap_or_default());
        for archive in self.builder.build(self.helm, chart, &declared).await? {
            // A copy, since another run may replace what is in the cache.
            fs::copy(&archive, place(&archive)).doing(&activity)?;
        }
        for dir in declared.iter().filter_map(|one| local_path(chart, one)).unique() {
            Box::pin(self.pack(&dir, &target, depth + 1)).await?;
        }
        view.built = dir_entries(&target)?;
        present.retain(|(path, file)| {
            !declared.iter().any(|one| one.name == file.name && !is_vendored(one)) && !place(path).exists()
        });
        for (path, _) in present {
            std::path::absolute(&path).and_then(|real| symlink(real, place(&path))).doing(&activity)?;
        }
        Ok(Some(view))
    }

    /// A `file://` dependency is packed anew for each run, since it is being edited along with its users.
    async fn pack(&mut self, chart: &Path, target: &Path, depth: usize) -> Result<(), Abort> {
        let refuse = |message: String| Err(InputError::about(chart.display(), Problem::new(message)).into());
        if depth > DEEPEST_DEPENDENCY {
            return refuse("its dependencies depend on it in turn".to_owned());
        }
        let view = self.view(chart, &self.own.output_in(chart), depth).await?;
        let mut helm = self.helm.command();
        helm.arg("package")
            .arg("--destination")
            .arg(target)
            .arg(view.as_ref().map_or(chart.to_owned(), View::path));
        let captured = run_without_cluster(&mut helm).await?;
        match captured.status.is_some_and(|status| status.success()) {
            true => Ok(()),
            false => refuse(format!("helm cannot pack it: {}", error_of(&String::from_utf8_lossy(&captured.stderr)))),
        }
    }
}

/// helm packs every file of a chart into the release, which has a limit that reports and logs would soon pass.
fn link_entries(chart: &Path, target: &Path, ignored: &[PathBuf], without_subcharts: bool) -> io::Result<()> {
    fs::create_dir(target)?;
    for entry in fs::read_dir(std::path::absolute(chart)?)? {
        let entry = entry?;
        if entry.file_name() != IGNORE_FILE && !(without_subcharts && entry.file_name() == SUBCHARTS) {
            symlink(entry.path(), target.join(entry.file_name()))?;
        }
    }
    let mut rules = fs::read(chart.join(IGNORE_FILE)).unwrap_or_default();
    for path in ignored {
        let path = path.to_string_lossy();
        let escaped = lazy_regex::regex!(r"[\\*?\[]").replace_all(&path, r"\$0");
        rules.extend(format!("\n/{escaped}").bytes());
    }
    fs::write(target.join(IGNORE_FILE), rules)
}
