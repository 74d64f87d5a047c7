//! What `go list` says of a module's packages.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use tokio::process::Command;

use crate::{
    host::run_tool,
    model::{Fault, FaultContext},
};

/// The first listing downloads the module's dependencies.
const LIMIT: Duration = Duration::from_secs(15 * 60);
const ENVTEST: &str = "sigs.k8s.io/controller-runtime/pkg/envtest";
const GINKGO: &str = "github.com/onsi/ginkgo";
const GINKGO_2: &str = "github.com/onsi/ginkgo/v2";
const INFORMERS: &str = "k8s.io/client-go/tools/cache";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listed {
    dir: PathBuf,
    import_path: String,
    name: String,
    for_test: String,
    deps: Vec<String>,
    test_imports: Vec<String>,
    x_test_imports: Vec<String>,
}

pub struct GoPackage {
    /// From the directory that was listed.
    pub dir: PathBuf,
    pub is_main: bool,
    pub has_informers: bool,
    pub has_tests: bool,
    /// Its tests are linked with envtest, through whichever package.
    pub uses_envtest: bool,
    pub uses_ginkgo: bool,
    /// Ginkgo 2 can write JUnit.
    pub uses_ginkgo_2: bool,
}

impl GoPackage {
    /// As the go command takes it.
    pub fn pattern(&self) -> String {
        Path::new(".").join(&self.dir).components().collect::<PathBuf>().display().to_string()
    }
}

/// None if `dir` is in no Go module.
pub async fn go_packages(dir: &Path, patterns: &[&str]) -> Result<Vec<GoPackage>, Fault> {
    let dir = Path::new(".").join(dir).canonicalize().doing(format_args!("find {}", dir.display()))?;
    if !dir.ancestors().any(|above| above.join("go.mod").is_file()) {
        return Ok(Vec::new());
    }
    let mut go = Command::new("go");
    go.args(["list", "-e", "-test", "-json=Dir,ImportPath,Name,ForTest,Deps,TestImports,XTestImports"]);
    let output = run_tool(go.args(patterns).current_dir(&dir).env("PWD", &dir), LIMIT).await?;
    let listed = serde_json::Deserializer::from_str(&output).into_iter();
    Ok(packages_of(&listed.collect::<Result<Vec<_>, _>>().doing("read what `go list` printed")?, &dir))
}

/// With `-test`, each package with tests is listed again as the program `PACKAGE.test`.
fn packages_of(listed: &[Listed], root: &Path) -> Vec<GoPackage> {
    let package = |own: &Listed| {
        let tests = listed
            .iter()
            .find(|other| other.import_path.strip_suffix(".test") == Some(&own.import_path));
        let imports = |path: &str| own.test_imports.iter().chain(&own.x_test_imports).any(|import| import == path);
        GoPackage {
            dir: pathdiff::diff_paths(&own.dir, root).unwrap_or_else(|| own.dir.clone()),
            is_main: own.name == "main",
            has_informers: own.deps.iter().any(|path| path == INFORMERS),
            has_tests: tests.is_some(),
            uses_envtest: tests.is_some_and(|tests| tests.deps.iter().any(|path| path == ENVTEST)),
            uses_ginkgo: imports(GINKGO) || imports(GINKGO_2),
            uses_ginkgo_2: imports(GINKGO_2),
        }
    };
    listed
        .iter()
        .filter(|one| one.for_test.is_empty() && !one.import_path.ends_with(".test"))
        .map(package)
        .collect()
}
