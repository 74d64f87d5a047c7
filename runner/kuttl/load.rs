//! Loads KUTTL's suites into the test model.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;

use super::{
    KuttlOptions,
    case_dir::{CaseDir, name_of},
    case_load::CaseLoader,
    entry::{KuttlDoc, seconds},
    file::TestSuite,
    find::{self, SuiteConfig, SuiteSource},
    step::{KuttlAction, KuttlStep, KuttlSteps},
};
use crate::{
    host::key_for_secrets_in,
    input::{Document, InputError, data_files, dir_entries},
    judge::Rule,
    model::{Digester, Place, Problem, Timeout},
    suite::{ClusterNeed, Isolation, Loaded, Suite, Test},
};

const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(30));
const DEFAULT_PARALLEL: usize = 8;

/// Takes the paths that are KUTTL's out of `paths`, and loads them.
pub fn load_kuttl(paths: &mut Vec<String>, options: &KuttlOptions, warnings: &mut Vec<String>) -> Loaded<Vec<Suite>> {
    let sources = find::take(paths, warnings)?;
    sources.iter().map(|source| suite(source, options, warnings)).collect()
}

fn suite(source: &SuiteSource, options: &KuttlOptions, warnings: &mut Vec<String>) -> Loaded<Suite> {
    let SuiteSource { config, dirs } = source;
    let defaults = TestSuite::default();
    let written = config.as_ref().map_or(&defaults, |config| &config.suite);
    let root = config.as_ref().map_or(Path::new(""), |config| &config.root);
    let bin = absolute(root).join("bin");
    let name = match (config, written.metadata.name.as_str()) {
        (Some(config), "") => name_of(&absolute(config.path.parent().unwrap_or(root))),
        (None, _) => name_of(&absolute(dirs.first().map_or(root, PathBuf::as_path))),
        (_, name) => name.to_owned(),
    };
    let mut suite = Suite::new(name);
    let mut ignored = Vec::new();
    if let Some(config) = config {
        suite.files.push(config.path.clone());
        let setup = config.setup(&bin, &mut suite.files, warnings)?;
        if !setup.steps.is_empty() {
            suite.setup = Some(Arc::new(setup));
        }
        let patterns = written.ignore_files.iter().map(|pattern| glob::Pattern::new(pattern));
        let invalid = |cause: &str| Problem::new(format!("a pattern of `ignoreFiles` is not valid: {cause}"));
        ignored = patterns.try_collect().map_err(|cause| config.entry.error(invalid(cause.msg)))?;
    }
    // KUTTL deletes nothing on a control plane of its own, which has no namespace controller.
    let clean_up = !written.skip_delete && written.delete_policy != "none" && !written.start_control_plane;
    let timeout = seconds(written.timeout).unwrap_or(DEFAULT_TIMEOUT);
    suite.isolation = Some(Isolation {
        cluster: config.as_ref().map_or(Ok(ClusterNeed::Any), SuiteConfig::cluster)?,
        parallel: if written.parallel == 0 { DEFAULT_PARALLEL } else { written.parallel },
        clean_up,
        is_shardable: false,
    });

    let cases = case_dirs(config.as_ref(), dirs)?;
    let names: Vec<String> = cases.iter().map(|dir| name_of(&absolute(dir))).collect();
    for (dir, name) in cases.iter().zip(&names) {
        let name = match names.iter().filter(|other| *other == name).count() {
            1 => name.clone(),
            _ => dir.strip_prefix(root).unwrap_or(dir).display().to_string(),
        };
        let marks = options.cases.of(&suite.name, &name);
        let mut loader = CaseLoader {
            dir,
            bin: &bin,
            timeout,
            options,
            namespace: Some(written.namespace.clone()).filter(|name| !name.is_empty()),
            warnings,
            files: vec![dir.clone()],
            mentions: String::new(),
            digester: Digester::default(),
            reads_environment: false,
        };
        let loaded = match marks.skip.clone() {
            Some(reason) => Err(reason),
            None => loader.load(&ignored)?.map_err(str::to_owned),
        };
        let skip = loaded.as_ref().err().map(|reason| Rule::Marked.skip(reason));
        let mut steps = loaded.unwrap_or_default();
        // A namespace that the suite names is shared by its cases.
        let has_teardown = clean_up && written.namespace.is_empty();
        if has_teardown {
            steps.push(KuttlStep { place: Place::whole(dir.display()), timeout, action: KuttlAction::Teardown });
        }
        loader.digester.add((dir, &written.namespace, has_teardown));
        let digest = (!loader.reads_environment).then(|| loader.digester.digest());
        let test = Test::new(name, KuttlSteps { steps, digest });
        let test = marks.apply_to(Test { skip, namespace: loader.namespace, files: loader.files, ..test });
        suite.tests.push(Arc::new(test));
    }
    Ok(suite)
}

fn case_dirs(config: Option<&SuiteConfig>, named: &[PathBuf]) -> Loaded<Vec<PathBuf>> {
    let mut cases = Vec::new();
    let inside = |dir: &Path| dir_entries(dir).map(|paths| paths.into_iter().filter(|path| path.is_dir()));
    for dir in named {
        // Cases may be numbered themselves, and then look like the step directories of one case.
        let is_case = CaseDir::is_case(dir) && !inside(dir)?.any(|path| CaseDir::is_case(&path));
        if is_case { cases.push(dir.clone()) } else { cases.extend(inside(dir)?) }
    }
    if let Some(config) = config.filter(|_| named.is_empty()) {
        for dir in &config.suite.test_dirs {
            cases.extend(inside(&config.existing_path(dir)?)?);
        }
        if cases.is_empty() {
            let hint = "list the directories that hold them in `testDirs`, or name those after this file";
            return Err(InputError::about(config.path.display(), Problem::new("there are no cases").hint(hint)));
        }
    }
    Ok(cases.into_iter().unique_by(|dir| absolute(dir)).collect())
}

impl SuiteConfig {
    fn setup(&self, bin: &Path, files: &mut Vec<PathBuf>, warnings: &mut Vec<String>) -> Loaded<KuttlSteps> {
        let TestSuite { crd_dir, manifest_dirs, commands, timeout, config, .. } = &self.suite;
        if config.is_some() {
            let hint = "for a cluster that is there already, pass --context NAME";
            return Err(self.entry.unsupported("config", hint));
        }
        let mut steps = Vec::new();
        let mut digester = Digester::default();
        let dirs = [(crd_dir, true)].into_iter().chain(manifest_dirs.iter().map(|dir| (dir, false)));
        for (dir, only_crds) in dirs.filter(|(dir, _)| !dir.is_empty()) {
            for file in data_files(&self.existing_path(dir)?)? {
                let document = Document::read(&file)?;
                digester.add((&file, document.text(), only_crds, key_for_secrets_in(document.text().as_bytes())));
                for entry in KuttlDoc::all_in(&document, warnings)? {
                    let manifest = &entry.manifest;
                    match only_crds && !manifest.header.is_crd() {
                        true => entry.warn(warnings, &format!("KUTTL skips {} in `crdDir`", manifest.header)),
                        false => steps.push(entry.step(KuttlAction::Apply(manifest.clone()), DEFAULT_TIMEOUT)),
                    }
                }
                files.push(file);
            }
        }
        for command in commands {
            steps.push(self.entry.run(command, &self.root, bin, seconds(*timeout).unwrap_or(Timeout::LONGEST))?);
        }
        Ok(KuttlSteps { steps, digest: Some(digester.digest()) })
    }

    fn cluster(&self) -> Loaded<ClusterNeed> {
        let TestSuite { start_control_plane, start_kind, kind_config, kind_containers, .. } = &self.suite;
        match (start_control_plane, start_kind) {
            (false, false) => Ok(ClusterNeed::Any),
            (true, false) => Ok(ClusterNeed::Bare),
            (true, true) => {
                Err(self.entry.error_with_hint("`startControlPlane` and `startKIND` are both set", "keep one"))
            }
            (false, true) => Ok(ClusterNeed::Kind {
                config: (!kind_config.is_empty()).then(|| self.existing_path(kind_config)).transpose()?,
                images: (kind_containers.iter().map(|image| image.parse()).collect::<Result<_, _>>())
                    .map_err(|problem| self.entry.error(problem))?,
            }),
        }
    }

    fn existing_path(&self, written: &str) -> Loaded<PathBuf> {
        if written.contains("://") {
            return Err(self.entry.unsupported(written, "nothing is fetched from a URL; save it beside this file"));
        }
        let path: PathBuf = self.root.join(written).components().filter(|part| *part != Component::CurDir).collect();
        let path = if path == Path::new("") { ".".into() } else { path };
        path.exists().then(|| path.clone()).ok_or_else(|| {
            let hint = "the paths must all be relative to this file, or all to the working directory";
            self.entry.error_with_hint(format!("there is no {}", path.display()), hint)
        })
    }
}

fn absolute(path: &Path) -> PathBuf {
    Path::new(".").join(path).canonicalize().unwrap_or_else(|_| path.to_owned())
}
