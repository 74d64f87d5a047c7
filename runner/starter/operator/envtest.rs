//! A command for each Go package that starts envtest.

use std::{fs, path::Path};

use itertools::Itertools;
use lazy_regex::regex_captures;

use crate::{
    exec::GoPackage,
    starter::{Starter, list, scalar, shown},
};

/// Make's targets that generate committed files, check the source, or fetch what kubematrix brings.
const NEEDLESS: [&str; 9] = ["manifests", "generate", "fmt", "vet", "tidy", "lint", "envtest", "docs", "ginkgo"];

/// Ginkgo's packages run one by one, since each would write its report over the last one's.
pub(super) fn commands(root: &Path, packages: &[GoPackage], starter: &mut Starter) -> Option<String> {
    let mut entries = String::new();
    // End-to-end tests need an image and a cluster of their own.
    for package in packages
        .iter()
        .filter(|package| package.uses_envtest && !package.dir.iter().any(|part| part == "e2e"))
    {
        let path = package.pattern();
        starter.found.push(format!("envtest in {path}"));
        let mut words = vec!["go", "test", &path];
        words.extend(package.uses_ginkgo_2.then_some("-ginkgo.junit-report={out}/report.xml"));
        entries += &format!("  - name: {}\n    run: {}\n", scalar(&shown(&package.dir)), list(&words));
        entries.extend(package.uses_ginkgo_2.then_some("    junit: report.xml\n"));
        entries += "    env: {USE_EXISTING_CLUSTER: \"false\"}\n";
    }
    if entries.is_empty() {
        return None;
    }
    let makefile = fs::read_to_string(root.join("Makefile")).unwrap_or_default();
    let (_, before) = regex_captures!(r"(?m)^test:([^#\n]*)", &makefile).unwrap_or_default();
    let targets = before
        .split_whitespace()
        .filter(|target| !NEEDLESS.iter().any(|word| target.contains(word)))
        .join(" ");
    starter.warnings.extend(
        (!targets.is_empty())
            .then(|| format!("`make test` first runs `make {targets}`, which the envtest packages may need")),
    );
    Some(format!(
        "# envtest starts its own control plane, as under `make test`, but of each column's version.\ncommands:\n{entries}"
    ))
}
