//! Recognises Chainsaw's tests, which cannot be run yet. Their numbered files would otherwise pass for KUTTL's.

use std::path::{Path, PathBuf};

use crate::{
    input::{Document, InputError, Syntax, data_files},
    model::Problem,
};

const TEST_FILES: [&str; 2] = ["chainsaw-test.yaml", "chainsaw-test.yml"];
const GROUP: &str = "chainsaw.kyverno.io/";

pub fn is_chainsaw(file: &Path) -> bool {
    let declares_group = |line: &str| line.strip_prefix("apiVersion:").is_some_and(|value| value.contains(GROUP));
    TEST_FILES.iter().any(|name| file.ends_with(name))
        || (Syntax::of(file).is_some()
            && Document::read(file).is_ok_and(|file| file.text().lines().any(declares_group)))
}

/// The first of Chainsaw's files at or under `path`.
pub fn find_chainsaw(path: &Path) -> Option<PathBuf> {
    data_files(path).ok()?.into_iter().find(|file| is_chainsaw(file))
}

pub fn refuse_chainsaw(file: &Path) -> Box<InputError> {
    let problem = Problem::new("this is a Chainsaw test, and those are not supported yet").hint(
        "run it with `kubematrix exec -- chainsaw test`; if KUTTL runs this directory too, list the file in `ignoreFiles`",
    );
    InputError::about(file.display(), problem)
}
