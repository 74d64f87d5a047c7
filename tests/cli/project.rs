//! A user's folder, and the binary run in it.

#[path = "pool.rs"]
mod pool;

use std::{
    fmt, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::Deserialize;
use tempfile::TempDir;

pub const OLDEST: &str = "1.17.5";
pub const NEWEST: &str = "1.34.3";

/// A suite whose one test passes wherever a cluster starts.
pub const TRIVIAL: &str = "name: s\ntests: [{name: t, steps: [{request: {path: /version}}]}]\n";

/// One test that ends at once, and one that waits until the file `go` exists.
const WAITING: &str = "name: s
tests:
  - {name: quick, exclusive: true, steps: [{request: {path: /version}}]}
  - name: waits
    steps:
      - {run: 'cp \"$KUBECONFIG\" kubeconfig; touch waiting; until test -e go; do sleep 0.05; done', timeout: 5m}
      - absent: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
";

pub struct Project {
    root: TempDir,
    env: Vec<(String, String)>,
    /// `None` if its runs start clusters of their own.
    warm: Option<pool::Borrowed>,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, Deserialize)]
pub struct Cell {
    pub suite: String,
    pub test: String,
    pub scenario: Option<String>,
    pub version: String,
    pub provider: String,
    pub cluster: Option<String>,
    pub profile: Option<String>,
    pub status: String,
    pub rule: Option<String>,
    pub message: Option<String>,
    #[serde(default)]
    pub hints: Vec<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub log: Option<String>,
    pub rerun: Option<String>,
    #[serde(rename = "reusedFrom")]
    pub reused_from: Option<String>,
}

/// How many times a test that repeats does so.
pub fn repeats(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Project {
    /// With the repository's lock, so that no test needs the channel's index. Its path has a space and a letter
    /// outside ASCII, and its temporary folder is too deep for a Unix socket's path. Its runs borrow warm clusters.
    pub fn new() -> Self {
        let mut project = Self::cold();
        project.warm = Some(pool::Borrowed::default());
        project
    }

    /// For a test about starting, stopping or keeping clusters.
    pub fn cold() -> Self {
        let project = Self::without_lock();
        fs::copy(repository("matrix.lock"), project.path("matrix.lock")).unwrap();
        project
    }

    pub fn without_lock() -> Self {
        let project =
            Self { root: tempfile::Builder::new().prefix("a café ").tempdir().unwrap(), env: Vec::new(), warm: None };
        fs::create_dir_all(project.temporary()).unwrap();
        fs::create_dir(project.path("")).unwrap();
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn temporary(&self) -> PathBuf {
        self.root.path().join("t".repeat(120))
    }

    pub fn env(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.env.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Copies a folder of the repository to `name`.
    pub fn copy(&self, folder: &str, name: &str) -> &Self {
        let source = repository(folder);
        for file in walkdir::WalkDir::new(&source)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            let target = self.path(name).join(file.path().strip_prefix(&source).unwrap());
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::copy(file.path(), target).unwrap();
        }
        self
    }

    /// Writes a shell script that can be run.
    pub fn script(&self, name: &str, body: &str) -> &Self {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// A chart with one template.
    pub fn chart(&self, dir: &str, template: &str) -> &Self {
        self.write(&format!("{dir}/Chart.yaml"), "{apiVersion: v2, name: c, version: 1.0.0}")
            .write(&format!("{dir}/templates/t.yaml"), template)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.borrow_clusters(arguments);
        let mut command = self.command_for(env!("CARGO_BIN_EXE_kubematrix"));
        command.args(arguments);
        command
    }

    /// For a run that the test starts through another program.
    pub fn borrow_clusters(&self, arguments: &[&str]) {
        let Some(borrowed) = &self.warm else { return };
        let matrix = fs::read_to_string(self.path("matrix.yaml")).unwrap_or_default();
        for shape in pool::Shape::wanted_by(arguments, &matrix) {
            borrowed.add(shape, &self.root.path().join("warm"));
        }
    }

    pub fn command_for(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env_remove("CARGO_PKG_NAME")
            .env_remove("USE_EXISTING_CLUSTER");
        command
            .env("TMPDIR", self.temporary())
            .env("KUBEMATRIX_SOURCES", "conda-forge")
            .envs(self.env.clone());
        command.env("KUBEMATRIX_WARM", self.root.path().join("warm"));
        command.env("XDG_DATA_HOME", self.root.path().join("data"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(arguments).spawn().unwrap())
    }

    /// Starts a run, and returns while its cluster is up and a test waits for the file `go`.
    pub fn start_waiting(&self, flags: &[&str]) -> Child {
        let _ = fs::remove_file(self.path("waiting"));
        let mut child = self
            .write("s.yaml", WAITING)
            .command(&[&["run", "s.yaml"], flags].concat())
            .spawn()
            .unwrap();
        eventually("the test waits", || self.path("waiting").exists() || child.try_wait().unwrap().is_some());
        assert!(self.path("waiting").exists(), "{}", Output::of(child).stderr);
        child
    }

    pub fn cells(&self) -> Vec<Cell> {
        self.cells_in("results")
    }

    pub fn cells_in(&self, folder: &str) -> Vec<Cell> {
        #[derive(Deserialize)]
        struct Results {
            results: Vec<Cell>,
        }
        serde_json::from_str::<Results>(&self.read(&format!("{folder}/results.json")))
            .unwrap()
            .results
    }

    pub fn statuses(&self) -> Vec<String> {
        self.cells().into_iter().map(|cell| cell.status).collect()
    }

    /// Each as `suite/row`.
    pub fn failed_rows(&self) -> Vec<String> {
        let failed = self.cells().into_iter().filter(|cell| cell.status == "failed");
        failed.map(|cell| format!("{}/{}", cell.suite, cell.test)).collect()
    }

    /// The ids of the processes that work in this project's folders, by the name of their program.
    pub fn processes(&self) -> Vec<(String, i32)> {
        let process = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            fs::read_link(entry.path().join("cwd"))
                .ok()
                .filter(|folder| folder.starts_with(self.root.path()))?;
            Some((fs::read_to_string(entry.path().join("comm")).ok()?.trim().to_owned(), id))
        };
        fs::read_dir("/proc")
            .expect("these tests need Linux")
            .flatten()
            .filter_map(process)
            .collect()
    }

    /// Sends a signal to each of this project's processes whose program's name begins with `name`.
    pub fn signal(&self, name: &str, signal: Signal) {
        for (_, id) in self.processes().into_iter().filter(|(program, _)| program.starts_with(name)) {
            let _ = kill(Pid::from_raw(id), signal);
        }
    }

    /// Runs a shell script in which `$0` is kubematrix.
    pub fn run_script(&self, script: &str) -> Output {
        let words = script.split(' ').skip_while(|word| !word.contains("$0")).skip(1);
        self.borrow_clusters(&Vec::from_iter(words));
        Output::of(
            self.command_for("sh")
                .args(["-c", script, env!("CARGO_BIN_EXE_kubematrix")])
                .spawn()
                .unwrap(),
        )
    }

    /// Links the real programs of `version` into `bin/`, as the `local` source takes them.
    pub fn link_programs(&self, version: &str) {
        let folder = self.path(&format!("bin/{version}"));
        fs::create_dir_all(&folder).unwrap();
        for program in Self::real_programs(version) {
            std::os::unix::fs::symlink(&program, folder.join(program.file_name().unwrap())).unwrap();
        }
    }

    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.processes(), []);
        assert_eq!(fs::read_dir(self.temporary()).unwrap().count(), 0, "a folder was left behind");
    }

    pub fn cache() -> PathBuf {
        std::env::var_os("KUBEMATRIX_CACHE")
            .map_or_else(|| dirs::cache_dir().unwrap().join("kubematrix"), PathBuf::from)
    }

    /// The kubectl or helm that commands get on the newest version, from the user's cache.
    pub fn real_tool(name: &str) -> PathBuf {
        static TOOLS: LazyLock<String> = LazyLock::new(|| {
            let project = Project::new();
            let script = "realpath \"$(command -v kubectl)\" \"$(command -v helm)\" >tools";
            project.run(&["exec", "--versions", NEWEST, "--", "sh", "-c", script]).exits(0);
            project.read("tools")
        });
        TOOLS.lines().map(PathBuf::from).find(|path| path.ends_with(name)).unwrap()
    }

    /// The real programs of `version`, from the user's cache.
    pub fn real_programs(version: &str) -> Vec<PathBuf> {
        let project = Self::cold();
        project.run(&["fetch", "--versions", version]).exits(0);
        let lock = project.read("matrix.lock");
        let pinned = lock.split(&format!("\"{version}\":")).nth(1).unwrap().split("sha256:").skip(1).take(2);
        let folders = pinned.map(|rest| Self::cache().join("bin").join(&rest[..64]));
        let files = folders
            .flat_map(|folder| fs::read_dir(folder).unwrap())
            .map(|entry| entry.unwrap().path());
        files.filter(|path| !path.ends_with(".lock")).collect()
    }
}

/// Kept clusters outlive a test that fails.
impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.signal("", Signal::SIGKILL);
        }
    }
}

impl Output {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{}\n{}", self.stderr, self.stdout);
        assert!(all.contains(text), "`{text}` is not in:\n{all}");
        self
    }
}

impl Cell {
    pub fn message(&self) -> &str {
        self.message.as_deref().unwrap_or_default()
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().try_into().unwrap()), signal).unwrap();
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
