//! Warm clusters that the tests share, since a reset costs a fraction of a boot. Each is lent to one test at a time.

use std::{
    fs,
    os::unix::{fs::symlink, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;

/// The minors that more than one test uses.
const MINORS: [&str; 3] = ["1.17", "1.21", "1.34"];

static FREE: Mutex<Vec<WarmCluster>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    minor: &'static str,
    nodes: u8,
}

struct WarmCluster {
    shape: Shape,
    dir: PathBuf,
    /// Ends the cluster when its input closes, which happens however the tests end.
    _reaper: Child,
}

/// The clusters that one project has, until it is dropped.
#[derive(Default)]
pub struct Borrowed(Mutex<Vec<WarmCluster>>);

impl Shape {
    /// Those that a command line probably needs. A wrong guess only costs a boot.
    pub fn wanted_by(arguments: &[&str], matrix: &str) -> Vec<Self> {
        let flag = |name| arguments.iter().skip_while(|word| **word != name).nth(1).copied();
        let key = |name| matrix.lines().find_map(|line| line.strip_prefix(name));
        let default_nodes = match arguments.first() {
            Some(&"check") => 3,
            Some(&("run" | "matrix" | "exec")) if flag("--provider").is_none() => 0,
            _ => return Vec::new(),
        };
        let versions = flag("--versions").or(key("versions: ")).or(key("clusters: ")).unwrap_or_default();
        let nodes = flag("--nodes").map_or(default_nodes, |count| count.parse().unwrap());
        let minors = MINORS.into_iter().filter(|minor| versions.contains(minor));
        minors.map(|minor| Self { minor, nodes }).collect()
    }
}

impl Borrowed {
    /// Makes a cluster of that shape appear in the project's own `registry` of warm clusters.
    pub fn add(&self, shape: Shape, registry: &Path) {
        if self.0.lock().iter().any(|cluster| cluster.shape == shape) {
            return;
        }
        let free = FREE.lock().extract_if(.., |cluster| cluster.shape == shape).next();
        let cluster = free.unwrap_or_else(|| WarmCluster::start(shape));
        fs::create_dir_all(registry).unwrap();
        for record in fs::read_dir(cluster.dir.join("warm")).unwrap().flatten() {
            symlink(record.path(), registry.join(record.file_name())).unwrap();
        }
        self.0.lock().push(cluster);
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        FREE.lock().append(self.0.get_mut());
    }
}

impl WarmCluster {
    fn start(shape: Shape) -> Self {
        let dir = tempfile::Builder::new().prefix("warm-").tempdir().unwrap().keep();
        fs::copy(super::repository("matrix.lock"), dir.join("matrix.lock")).unwrap();
        let shell = |script: &str| {
            let mut shell = Command::new("sh");
            shell.args(["-c", script, env!("CARGO_BIN_EXE_kubematrix")]).arg(&dir).current_dir(&dir);
            shell
                .env("KUBEMATRIX_WARM", "warm")
                .env("TMPDIR", &dir)
                .env("KUBEMATRIX_SOURCES", "conda-forge");
            shell
        };
        let mut reaper = shell(r#"cat; "$0" down; rm -rf "$1""#);
        reaper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let reaper = reaper.spawn().unwrap();
        let up = format!(r#""$0" up --idle 2h --versions {} --nodes {}"#, shape.minor, shape.nodes);
        let output = shell(&up).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self { shape, dir, _reaper: reaper }
    }
}
