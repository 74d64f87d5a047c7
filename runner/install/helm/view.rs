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
};
use crate::{
    host::Scratch,
    input::{Abort, ChartDependency, ChartFile, HelmIgnore, IGNORE_FILE, InputError, Origin, OwnFiles},
    model::{FaultContext, Problem},
};

const SUBCHARTS: &str = "charts";
const DEEPEST_DEPENDENCY: usize = 8;

pub(super) struct View {
    scratch: Scratch,
    /// Whether `charts/` has more than the user's.
    pub has_dependencies: bool,
}

/// What a view is made with.
pub struct Linker<'a, 'b> {
    pub helm: &'a Helm,
    pub builder: &'a mut DependencyBuilder<'b>,
    pub own: &'a OwnFiles,
}

impl View {
    /// `None` if helm can read the chart itself.
    pub async fn of(chart: &Path, output: &[PathBuf], linker: &mut Linker<'_, '_>) -> Result<Option<Self>, Abort> {
        let has_dependencies = chart.is_dir() && lacks_dependencies(chart);
        if output.is_empty() && !has_dependencies {
            return Ok(None);
        }
        let view = Self { scratch: Scratch::new()?, has_dependencies };
        linker.link(chart, &view.path(), 0).await?;
        // helm packs every file of a chart into the release, which has a limit that reports and logs would soon pass.
        let mut rules = fs::read(chart.join(IGNORE_FILE)).unwrap_or_default();
        for path in output {
            let path = path.to_string_lossy();
            let escaped = lazy_regex::regex!(r"[\\*?\[]").replace_all(&path, r"\$0");
            rules.extend(format!("\n/{escaped}").bytes());
        }
        fs::write(view.path().join(IGNORE_FILE), rules).doing(format_args!("link the files of {}", chart.display()))?;
        Ok(Some(view))
    }

    pub fn path(&self) -> PathBuf {
        self.scratch.path().join("chart")
    }

    pub fn subcharts(&self) -> PathBuf {
        self.path().join(SUBCHARTS)
    }
}

impl Linker<'_, '_> {
    async fn link(&mut self, chart: &Path, target: &Path, depth: usize) -> Result<(), Abort> {
        if depth > DEEPEST_DEPENDENCY {
            return Err(
                InputError::about(chart.display(), Problem::new("its dependencies depend on it in turn")).into()
            );
        }
        let activity = format!("link the files of {}", chart.display());
        let is_incomplete = lacks_dependencies(chart);
        // helm reads only the top chart's ignore file. It would have applied a dependency's while packing that.
        let (ignored, output) = (HelmIgnore::of(chart), self.own.output_in(chart));
        link_entries(chart, target, |name| {
            let is_ignored = ignored.has(name, chart.join(name).is_dir()) || output.iter().any(|own| own == name);
            !(name == IGNORE_FILE || (is_incomplete && name == SUBCHARTS) || (depth > 0 && is_ignored))
        })
        .doing(&activity)?;
        if !is_incomplete {
            return Ok(());
        }
        let (declared, present) = (ChartFile::of(chart).dependencies, ChartFile::subcharts(chart));
        let target = target.join(SUBCHARTS);
        let lacks = |one: &&ChartDependency| !present.iter().any(|(_, file)| file.name == one.name);
        let mut remote = declared.iter().filter(|one| one.is_remote()).peekable();
        // With only local dependencies, helm still checks their versions and the lock.
        let builds = remote.peek().is_none() || remote.any(|one| lacks(&one));
        let archives = if builds { self.builder.build(self.helm, chart).await? } else { Vec::new() };
        let is_replaced = |name: &str| {
            let replaces = |one: &ChartDependency| match one.origin() {
                Origin::Vendored => false,
                Origin::Local(_) => true,
                Origin::Remote(_) => builds,
            };
            declared.iter().any(|one| one.name == name && replaces(one))
        };
        let fill = || -> io::Result<()> {
            fs::create_dir(&target)?;
            let place = |path: &Path| target.join(path.file_name().unwrap_or_default());
            for (path, _) in present.iter().filter(|(_, file)| !is_replaced(&file.name)) {
                symlink(std::path::absolute(path)?, place(path))?;
            }
            // Another run may replace what is in the cache.
            archives.iter().try_for_each(|path| {
                io::copy(&mut fs::File::open(path)?, &mut fs::File::create_new(place(path))?).map(drop)
            })
        };
        fill().doing(&activity)?;
        for (index, dir) in declared.iter().filter_map(|one| local_path(chart, one)).unique().enumerate() {
            Box::pin(self.link(&dir, &target.join(format!("kubematrix-{index}")), depth + 1)).await?;
        }
        Ok(())
    }
}

/// As helm, this goes by names alone. Nothing can be done for a dependency that names no repository.
fn lacks_dependencies(chart: &Path) -> bool {
    let mut declared = ChartFile::of(chart).dependencies;
    if !declared.is_empty() {
        let present = ChartFile::subcharts(chart);
        declared.retain(|one| !present.iter().any(|(_, file)| file.name == one.name));
    }
    !declared.is_empty() && !declared.iter().any(|one| matches!(one.origin(), Origin::Vendored))
}

fn link_entries(dir: &Path, target: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
    fs::create_dir(target)?;
    for entry in fs::read_dir(std::path::absolute(dir)?)? {
        let entry = entry?;
        if is_wanted(entry.file_name().as_ref()) {
            symlink(entry.path(), target.join(entry.file_name()))?;
        }
    }
    Ok(())
}
