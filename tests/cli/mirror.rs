//! A download site on loopback, laid out like the real ones. Its "programs" are lines of text.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::json;
use sha2::{Digest, Sha256, Sha512};

pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const CONDA_SUBDIR: &str = if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux-64" };

/// What goes wrong with one request.
#[derive(Clone, Copy)]
pub enum Mishap {
    Cut,
    Corrupt,
    Stall,
    RateLimit,
}

#[derive(Default)]
struct Site {
    files: HashMap<String, Vec<u8>>,
    mishaps: HashMap<String, VecDeque<Mishap>>,
    requests: Vec<String>,
}

pub struct Mirror {
    pub url: String,
    site: Arc<Mutex<Site>>,
}

impl Mirror {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self { url: format!("http://{}", listener.local_addr().unwrap()), site: Arc::default() };
        let site = mirror.site.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = site.clone();
                std::thread::spawn(move || serve(stream, &site));
            }
        });
        mirror
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.site.lock().unwrap().files.insert(format!("/{path}"), content.into());
    }

    /// Spoils the next requests for a file whose path ends with `ending`.
    pub fn spoil(&self, ending: &str, mishaps: &[Mishap]) {
        self.site
            .lock()
            .unwrap()
            .mishaps
            .insert(ending.to_owned(), mishaps.iter().copied().collect());
    }

    /// The paths asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.site.lock().unwrap().requests)
    }

    pub fn conda(&self, versions: &[&str]) {
        let mut packages = json!({"other-1.0-0.tar.bz2": {"name": "other", "version": "1.0", "depends": ["a"]}});
        let servers = versions.iter().map(|version| {
            (
                "kubernetes-server",
                *version,
                &["kube-apiserver", "kube-controller-manager", "kube-scheduler", "mounter"][..],
            )
        });
        for (name, version, programs) in
            servers.chain([("etcd", "3.4.9", &["etcd"][..]), ("etcd", "3.4.16", &["etcd"])])
        {
            let mut packed = Vec::new();
            let tar = archive("bin", programs, version);
            bzip2::read::BzEncoder::new(&tar[..], bzip2::Compression::fast())
                .read_to_end(&mut packed)
                .unwrap();
            let file = format!("{name}-{version}-0.tar.bz2");
            packages[&file] = json!({"name": name, "version": version, "sha256": sha256(&packed)});
            self.put(&format!("{CONDA_SUBDIR}/{file}"), packed);
        }
        let index = json!({"packages": packages, "packages.conda": {}}).to_string();
        self.put(&format!("{CONDA_SUBDIR}/repodata.json.zst"), zstd::encode_all(index.as_bytes(), 1).unwrap());
    }

    /// The last version is the stable one.
    pub fn official(&self, versions: &[&str]) {
        for version in versions {
            self.put("release/stable.txt", format!("v{version}"));
            self.put(&format!("release/stable-{}.txt", version.rsplit_once('.').unwrap().0), format!("v{version}\n"));
            for program in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
                let (path, content) =
                    (format!("release/v{version}/bin/linux/{ARCH}/{program}"), format!("{program} {version}"));
                self.put(&format!("{path}.sha256"), sha256(content.as_bytes()));
                self.put(&path, content);
            }
        }
        let (folder, name) = ("etcd-io/etcd/releases/download/v3.5.21", format!("etcd-v3.5.21-linux-{ARCH}"));
        let packed = gzip(&archive(&name, &["etcdctl", "etcd"], "3.5.21"));
        self.put(
            &format!("{folder}/SHA256SUMS"),
            format!("{}  etcd.zip\n{}  {name}.tar.gz\n", sha256(b""), sha256(&packed)),
        );
        self.put(&format!("{folder}/{name}.tar.gz"), packed);
    }

    pub fn envtest(&self, version: &str) {
        let file = format!("envtest-v{version}-linux-{ARCH}.tar.gz");
        let packed = gzip(&archive("controller-tools/envtest", &["kubectl", "etcd", "kube-apiserver"], version));
        let entry = json!({"hash": hex::encode(Sha512::digest(&packed)), "selfLink": "unused"});
        let index = json!({"releases": {format!("v{version}"): {&file: entry}, "v1.99.0-alpha.1": {}, "v1.98.0": {}}});
        self.put("envtest-releases.yaml", index.to_string());
        self.put(&format!("envtest-v{version}/{file}"), packed);
    }
}

fn serve(mut stream: TcpStream, site: &Mutex<Site>) -> Option<()> {
    let head: Vec<_> = BufReader::new(&stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let path = head.first()?.split(' ').nth(1)?;
    let (file, mishap) = {
        let mut site = site.lock().unwrap();
        site.requests.push(path.to_owned());
        let mishap = site.mishaps.iter_mut().find(|(ending, _)| path.ends_with(*ending));
        let mishap = mishap.and_then(|(_, queue)| queue.pop_front());
        (site.files.get(path).cloned(), mishap)
    };
    let (status, mut body) = match (file, mishap) {
        (None, _) => ("404 Not Found", Vec::new()),
        (_, Some(Mishap::RateLimit)) => ("429 Too Many Requests\r\nRetry-After: 0", Vec::new()),
        (Some(body), _) => ("200 OK", body),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).ok()?;
    match mishap {
        Some(Mishap::Cut) => body.truncate(body.len() / 2),
        Some(Mishap::Corrupt) => body.reverse(),
        Some(Mishap::Stall) => return stream.read(&mut [0]).ok().map(drop),
        Some(Mishap::RateLimit) | None => {}
    }
    stream.write_all(&body).ok()
}

fn archive(folder: &str, programs: &[&str], version: &str) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for program in programs {
        let content = format!("{program} {version}");
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder
            .append_data(&mut header, format!("{folder}/{program}"), content.as_bytes())
            .unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, flate2::Compression::fast())
        .read_to_end(&mut packed)
        .unwrap();
    packed
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
