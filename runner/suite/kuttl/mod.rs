//! Loads KUTTL's suites into the test model. `docs/kuttl.md` says where the two differ.

mod case;
mod entry;
mod file;
mod find;
mod folder;
mod name;
mod options;

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use case::CaseLoader;
use entry::{Entry, Loaded, seconds};
use file::TestSuite;
pub use find::is_kuttl;
use find::{Config, Found};
use folder::{CaseFolder, entries, name_of};
pub use options::KuttlOptions;

use super::{Body, Step, Suite, Tenancy, Test, Wanted, discover::data_files};
use crate::config::{InputError, Problem, matrix::Project, scalar::Timeout, yaml::Document};

const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(30));
const DEFAULT_PARALLEL: usize = 8;

/// Takes the paths that are KUTTL's out of `paths`, and loads them. `all` is whether they are all that the matrix
/// file lists, so that each of its marks must find its case.
pub(super) fn load(
    paths: &mut Vec<String>,
    project: &Project,
    all: bool,
    warnings: &mut Vec<String>,
) -> Loaded<Vec<Suite>> {
    let (options, mut suites, mut cases) = (&project.file.kuttl, Vec::new(), Vec::new());
    for found in find::take(paths, warnings)? {
        let suite = suite(&found, options, warnings)?;
        cases.extend(suite.tests.iter().flat_map(|test| [test.name.clone(), format!("{}/{}", suite.name, test.name)]));
        suites.push(suite);
    }
    for (name, marks) in options.cases.iter().filter(|(name, _)| !cases.contains(name)) {
        let problem = Problem::unknown("KUTTL case", name, &cases);
        if all {
            return Err(project.error(Some(marks.at), problem));
        } else if problem.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean")) {
            warnings.push(format!("matrix.yaml: {}", problem.to_string().replace("\nhint: ", "; ")));
        }
    }
    Ok(suites)
}

fn suite(Found { config, folders }: &Found, options: &KuttlOptions, warnings: &mut Vec<String>) -> Loaded<Suite> {
    let defaults = TestSuite::default();
    let written = config.as_ref().map_or(&defaults, |config| &config.suite);
    let root = config.as_ref().map_or(Path::new(""), |config| &config.root);
    let bin = absolute(root).join("bin");
    let name = match (config, written.metadata.name.as_str()) {
        (Some(config), "") => name_of(&absolute(config.path.parent().unwrap_or(root))),
        (None, _) => name_of(&absolute(folders.first().map_or(root, PathBuf::as_path))),
        (_, name) => name.to_owned(),
    };
    let mut suite = Suite::new(name);
    let mut ignored = Vec::new();
    if let Some(config) = config {
        suite.files.push(config.path.clone());
        suite.setup = config.setup(&bin, &mut suite.files, warnings)?;
        let patterns = written.ignore_files.iter().map(|pattern| glob::Pattern::new(pattern));
        ignored = patterns.collect::<Result<_, _>>().map_err(|cause| {
            config.entry.error(Problem::new(format!("a pattern of `ignoreFiles` is not valid: {}", cause.msg)))
        })?;
    }
    suite.tenancy = Some(Tenancy {
        cluster: config.as_ref().map_or(Ok(Wanted::Any), Config::cluster)?,
        parallel: if written.parallel == 0 { DEFAULT_PARALLEL } else { written.parallel },
        tidy: !written.skip_delete && written.delete_policy != "none",
    });

    let cases = case_folders(config.as_ref(), folders)?;
    let names: Vec<String> = cases.iter().map(|folder| name_of(&absolute(folder))).collect();
    for (folder, name) in cases.iter().zip(&names) {
        let name = match names.iter().filter(|other| *other == name).count() {
            1 => name.clone(),
            _ => folder.strip_prefix(root).unwrap_or(folder).display().to_string(),
        };
        let marks = options.cases.get(&format!("{}/{name}", suite.name)).or(options.cases.get(&name));
        let marks = marks.map(|marks| marks.value.clone()).unwrap_or_default();
        let mut loader = CaseLoader {
            folder,
            bin: &bin,
            timeout: seconds(written.timeout).unwrap_or(DEFAULT_TIMEOUT),
            options,
            namespace: Some(written.namespace.clone()).filter(|name| !name.is_empty()),
            warnings,
            files: vec![folder.clone()],
            mentions: String::new(),
        };
        let steps = match marks.skip {
            Some(reason) => Err(reason),
            None => loader.load(&ignored)?.map_err(str::to_owned),
        };
        suite.tests.push(Arc::new(Test {
            versions: marks.versions,
            known_failures: marks.known_failure.0,
            requires: BTreeSet::from_iter(marks.requires.0),
            exclusive: marks.exclusive,
            skip: steps.as_ref().err().cloned(),
            namespace: loader.namespace,
            files: loader.files,
            ..Test::new(name, Body::Steps(steps.unwrap_or_default()))
        }));
    }
    Ok(suite)
}

fn case_folders(config: Option<&Config>, named: &[PathBuf]) -> Loaded<Vec<PathBuf>> {
    let mut cases = Vec::new();
    let inside = |folder: &Path| entries(folder).map(|paths| paths.into_iter().filter(|path| path.is_dir()));
    for folder in named {
        // Cases may be numbered themselves, and then look like the step folders of one case.
        let is_case = CaseFolder::is_case(folder) && !inside(folder)?.any(|path| CaseFolder::is_case(&path));
        if is_case { cases.push(folder.clone()) } else { cases.extend(inside(folder)?) }
    }
    if let Some(config) = config.filter(|_| named.is_empty()) {
        for folder in &config.suite.test_dirs {
            cases.extend(inside(&config.existing(folder)?)?);
        }
        if cases.is_empty() {
            let hint = "list the folders that hold them in `testDirs`, or name those after this file";
            return Err(InputError::about(config.path.display(), Problem::new("there are no cases").hint(hint)));
        }
    }
    let mut seen = BTreeSet::new();
    cases.retain(|folder| seen.insert(absolute(folder)));
    Ok(cases)
}

impl Config {
    fn setup(&self, bin: &Path, files: &mut Vec<PathBuf>, warnings: &mut Vec<String>) -> Loaded<Vec<Step>> {
        let TestSuite { crd_dir, manifest_dirs, commands, timeout, config, .. } = &self.suite;
        if config.is_some() {
            return Err(self.entry.unsupported("config", "for a cluster that is there already, pass --context NAME"));
        }
        let mut steps = Vec::new();
        let folders = [(crd_dir, true)].into_iter().chain(manifest_dirs.iter().map(|folder| (folder, false)));
        for (folder, only_crds) in folders.filter(|(folder, _)| !folder.is_empty()) {
            for file in data_files(&self.existing(folder)?)? {
                for entry in Entry::all_in(&Document::read(&file)?)? {
                    match only_crds && !entry.object.is_crd() {
                        true => warnings.push(entry.warning(&format!("KUTTL skips {} in `crdDir`", entry.object))),
                        false => steps.push(entry.applied(DEFAULT_TIMEOUT)),
                    }
                }
                files.push(file);
            }
        }
        for command in commands {
            steps.push(self.entry.run(command, &self.root, bin, seconds(*timeout).unwrap_or(Timeout::LONGEST))?);
        }
        Ok(steps)
    }

    fn cluster(&self) -> Loaded<Wanted> {
        let TestSuite { start_control_plane, start_kind, kind_config, kind_containers, .. } = &self.suite;
        match (start_control_plane, start_kind) {
            (false, false) => Ok(Wanted::Any),
            (true, false) => Ok(Wanted::Bare),
            (true, true) => {
                Err(self.entry.error(Problem::new("`startControlPlane` and `startKIND` are both set").hint("keep one")))
            }
            (false, true) => Ok(Wanted::Kind {
                config: (!kind_config.is_empty()).then(|| self.existing(kind_config)).transpose()?,
                images: (kind_containers.iter().map(|image| image.parse()).collect::<Result<_, _>>())
                    .map_err(|problem| self.entry.error(problem))?,
            }),
        }
    }

    fn existing(&self, written: &str) -> Loaded<PathBuf> {
        if written.contains("://") {
            return Err(self.entry.unsupported(written, "nothing is fetched from a URL; save it beside this file"));
        }
        let path: PathBuf = self.root.join(written).components().filter(|part| *part != Component::CurDir).collect();
        let path = if path == Path::new("") { ".".into() } else { path };
        path.exists().then(|| path.clone()).ok_or_else(|| {
            let hint = "the paths must all be relative to this file, or all to the working folder";
            self.entry.error(Problem::new(format!("there is no {}", path.display())).hint(hint))
        })
    }
}

fn absolute(path: &Path) -> PathBuf {
    Path::new(".").join(path).canonicalize().unwrap_or_else(|_| path.to_owned())
}
