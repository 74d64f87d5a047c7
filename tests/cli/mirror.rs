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
pub const PLATFORMS: [(&str, &str); 3] = [("linux", "amd64"), ("linux", "arm64"), ("darwin", "arm64")];

/// What goes wrong with one request.
#[derive(Clone, Copy)]
pub enum Mishap {
    Cut,
    Corrupt,
    Stall,
    /// Not even a status line.
    Silence,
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

    pub fn remove(&self, start: &str) {
        self.site.lock().unwrap().files.retain(|path, _| !path[1..].starts_with(start));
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
        self.conda_for(CONDA_SUBDIR, versions, &["3.4.9", "3.4.16"]);
    }

    pub fn conda_for(&self, subdir: &str, versions: &[&str], etcds: &[&str]) {
        let mut packages = json!({"other-1.0-0.tar.bz2": {"name": "other", "version": "1.0", "depends": ["a"]}, "etcd-odd-0.tar.bz2": {"name": "etcd", "version": "?"}});
        let servers = versions.iter().map(|version| {
            (
                "kubernetes-server",
                *version,
                &["kube-apiserver", "kube-controller-manager", "kube-scheduler", "mounter"][..],
            )
        });
        let clients = versions.iter().map(|version| ("kubernetes-client", *version, &["kubectl"][..]));
        for (name, version, programs) in servers
            .chain(clients)
            .chain([("kubernetes-helm", "4.0.0", &["helm"][..])])
            .chain(etcds.iter().map(|version| ("etcd", *version, &["etcd"][..])))
        {
            let mut packed = Vec::new();
            let tar = archive("bin", programs, version);
            bzip2::read::BzEncoder::new(&tar[..], bzip2::Compression::fast())
                .read_to_end(&mut packed)
                .unwrap();
            let file = format!("{name}-{version}-0.tar.bz2");
            packages[&file] = json!({"name": name, "version": version,  "sha256": sha256(&packed)});
            self.put(&format!("{subdir}/{file}"), packed);
        }
        let index = json!({"packages": packages, "packages.conda": {}}).to_string();
        self.put(&format!("{subdir}/repodata.json.zst"), zstd::encode_all(index.as_bytes(), 1).unwrap());
    }

    /// The last version is the stable one.
    pub fn official(&self, versions: &[&str]) {
        for version in versions {
            self.put("release/stable.txt", format!("v{version}"));
            self.put(&format!("release/stable-{}.txt", version.rsplit_once('.').unwrap().0), format!("v{version}\n"));
            self.official_programs(version);
        }
        self.etcd("3.5.21", b"etcd 3.5.21", &PLATFORMS);
    }

    pub fn prerelease(&self, version: &str) {
        self.put(&format!("release/latest-{}.txt", &version[..4]), format!("v{version}\n"));
        self.official_programs(version);
    }

    fn official_programs(&self, version: &str) {
        for program in ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"] {
            for (os, arch) in PLATFORMS.into_iter().filter(|(os, _)| *os == "linux" || program == "kubectl") {
                let path = format!("v{version}/bin/{os}/{arch}/{program}");
                self.official_program(&path, format!("{program} {version}").into());
            }
        }
    }

    /// It becomes the newest, of its major and of all.
    pub fn helm(&self, version: &str) {
        for major in ["", &version[..1]] {
            self.put(&format!("helm/helm{major}-latest-version"), format!("v{version}\n"));
        }
        let file = format!("helm/helm-v{version}-linux-amd64.tar.gz");
        let packed = gzip(&archive("linux-amd64", &["LICENSE", "helm"], version));
        self.put(&format!("{file}.sha256"), sha256(&packed) + "\n");
        self.put(&file, packed);
    }

    /// A chart repository at `path`, with these releases of the chart `name`. Each has a ConfigMap named after it.
    pub fn charts(&self, path: &str, name: &str, versions: &[&str]) {
        let entry = |version: &&str| {
            let file = format!("{name}-{version}.tgz");
            let about = format!("apiVersion: v2, name: {name}, version: {version}");
            let template = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}-{version}}}}}");
            let files = [
                (format!("{name}/Chart.yaml"), format!("{{{about}}}")),
                (format!("{name}/templates/a.yaml"), template),
            ];
            self.put(&format!("{path}/{file}"), gzip(&tar(&files)));
            format!("  - {{{about}, urls: [{file}]}}\n")
        };
        let entries: String = versions.iter().map(entry).collect();
        self.put(&format!("{path}/index.yaml"), format!("apiVersion: v1\nentries:\n  {name}:\n{entries}"));
    }

    pub fn official_program(&self, path: &str, content: Vec<u8>) {
        self.put(&format!("release/{path}.sha256"), sha256(&content));
        self.put(&format!("release/{path}"), content);
    }

    pub fn etcd(&self, version: &str, program: &[u8], platforms: &[(&str, &str)]) {
        let folder = format!("etcd-io/etcd/releases/download/v{version}");
        let mut sums = String::new();
        for (os, arch) in platforms {
            let name = format!("etcd-v{version}-{os}-{arch}");
            let files = [(format!("{name}/etcdctl"), &b""[..]), (format!("{name}/etcd"), program)];
            let (file, packed) = match *os {
                "darwin" => (format!("{name}.zip"), zip(&files)),
                _ => (format!("{name}.tar.gz"), gzip(&tar(&files))),
            };
            sums += &format!("{}  {file}\n", sha256(&packed));
            self.put(&format!("{folder}/{file}"), packed);
        }
        self.put(&format!("{folder}/SHA256SUMS"), sums);
    }

    pub fn envtest(&self, version: &str) {
        let mut files = json!({});
        for (os, arch) in PLATFORMS {
            let file = format!("envtest-v{version}-{os}-{arch}.tar.gz");
            let packed = gzip(&archive("controller-tools/envtest", &["kubectl", "etcd", "kube-apiserver"], version));
            files[&file] = json!({"hash": hex::encode(Sha512::digest(&packed)), "selfLink": "unused"});
            self.put(&format!("envtest-v{version}/{file}"), packed);
        }
        let index = json!({"releases": {format!("v{version}"): files, "v1.99.0-alpha.1": {}, "v1.98.0": {}}});
        self.put("envtest-releases.yaml", index.to_string());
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
        (_, Some(Mishap::Silence)) => return stream.read(&mut [0]).ok().map(drop),
        (None, _) => ("404 Not Found", Vec::new()),
        (_, Some(Mishap::RateLimit)) => ("429 Too Many Requests\r\nRetry-After: 0", Vec::new()),
        (Some(body), _) => ("200 OK", body),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).ok()?;
    match mishap {
        Some(Mishap::Cut) => body.truncate(body.len() / 2),
        Some(Mishap::Corrupt) => body.reverse(),
        Some(Mishap::Stall) => return stream.read(&mut [0]).ok().map(drop),
        Some(Mishap::RateLimit | Mishap::Silence) | None => {}
    }
    stream.write_all(&body).ok()
}

fn archive(folder: &str, programs: &[&str], version: &str) -> Vec<u8> {
    tar(&Vec::from_iter(
        programs
            .iter()
            .map(|program| (format!("{folder}/{program}"), format!("{program} {version}"))),
    ))
}

fn tar(files: &[(String, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.as_ref().len() as u64);
        builder.append_data(&mut header, path, content.as_ref()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip(files: &[(String, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (path, content) in files {
        writer.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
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
