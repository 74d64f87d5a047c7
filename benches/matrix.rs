//! Every ratio on `docs/performance.md`, which has the method. Arguments name the groups to run.

use std::{
    collections::BTreeMap,
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde::Deserialize;

const KUBEMATRIX: &str = env!("CARGO_BIN_EXE_kubematrix");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const DEFAULT_ROUNDS: usize = 3;
const BOOT: &str = "name: boot\ntests: [{name: boot, steps: [{request: {path: /version}}]}]\n";
const SLEEP_IMAGE: &str = "localhost/kubematrix-sleep:local";
const GROUPS: [(&str, Group); 6] =
    [("suites", suites), ("check", check), ("cache", cache), ("scale", scale), ("kind", kind), ("nodes", nodes)];

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Group = fn(&Bench) -> Outcome<Vec<(&'static str, f64)>>;

struct Bench {
    folder: tempfile::TempDir,
    cores: String,
}

struct Sample {
    seconds: f64,
    megabytes: f64,
    printed: String,
}

fn main() -> Outcome {
    let rounds = env::var("ROUNDS").map_or(Ok(DEFAULT_ROUNDS), |text| text.parse())?;
    let named: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let bench = Bench { folder: tempfile::tempdir()?, cores: std::thread::available_parallelism()?.to_string() };
    fs::copy(Path::new(ROOT).join("matrix.lock"), bench.path("matrix.lock"))?;
    bench.run(&["fetch"])?;
    let (mut figures, mut failed) = (Vec::<(&str, Vec<f64>)>::new(), false);
    for (round, (name, group)) in (1..=rounds).flat_map(|round| GROUPS.map(|group| (round, group))) {
        if !named.is_empty() && !named.iter().any(|word| word == name) {
            continue;
        }
        let measured = group(&bench).inspect_err(|cause| println!("{name}: NOT MEASURED in round {round}: {cause}"));
        eprintln!("round {round} of {rounds}, {name}: {measured:.2?}");
        failed |= measured.is_err();
        for (measure, value) in measured.unwrap_or_default() {
            match figures.iter_mut().find(|(known, _)| *known == measure) {
                Some((_, values)) => values.push(value),
                None => figures.push((measure, vec![value])),
            }
        }
        bench.run(&["down"])?;
    }
    for (measure, mut values) in figures {
        values.sort_by(f64::total_cmp);
        let median = f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2]);
        println!("{measure:52} {median:7.2} ({:.2}–{:.2})", values[0], values[values.len() - 1]);
    }
    if failed { Err("not everything was measured".into()) } else { Ok(()) }
}

fn suites(bench: &Bench) -> Outcome<Vec<(&'static str, f64)>> {
    fs::write(bench.path("boot.yaml"), BOOT)?;
    let boot = bench
        .run(&["run", "boot.yaml"])?
        .seconds
        .min(bench.run(&["run", "boot.yaml", "--jobs", &bench.cores])?.seconds);
    let (cold, cold_lease) = (bench.run(&["run"])?, bench.run(&["run", "builtin:lease"])?.seconds);
    // `up` also waits until clusters that are there already have been put back.
    let warm = |arguments| bench.run(&["up"]).and_then(|_| bench.run(arguments)).map(|sample| sample.seconds);
    let (warm_lease, warm_all) = (warm(&["run", "builtin:lease"])?, warm(&["run"])?);
    Ok(vec![
        ("booting only, s", boot),
        ("five suites, cold / booting only", cold.seconds / boot),
        ("lease, cold / booting only", cold_lease / boot),
        ("lease, cold / warm", cold_lease / warm_lease),
        ("five suites, cold / warm", cold.seconds / warm_all),
        ("five suites, the runner's peak memory, MB", cold.megabytes),
    ])
}

fn check(bench: &Bench) -> Outcome<Vec<(&'static str, f64)>> {
    let bundle = env::var_os("BUNDLE").map_or_else(|| Path::new(ROOT).join("examples/operator/deploy"), PathBuf::from);
    let bundle = std::path::absolute(bundle)?.display().to_string();
    let ours = bench.run(&["check", &bundle, "--fail-on", "never"])?.seconds;
    let kubectl = bench
        .run(&["shell", "1.25", "--", "sh", "-c", "readlink -f \"$(command -v kubectl)\""])?
        .printed;
    let cache = bench
        .run(&["fetch"])?
        .printed
        .rsplit("cache: ")
        .next()
        .unwrap_or_default()
        .trim()
        .to_owned();
    let mut planes = String::new();
    for (version, [servers, etcd]) in releases()? {
        let folder = |file: &File| format!("{cache}/bin/{}", file.checksum.trim_start_matches("sha256:"));
        planes +=
            &format!("{}\0{}\0{}\0", version.split('.').nth(1).unwrap_or_default(), folder(&etcd), folder(&servers));
    }
    fs::write(bench.path("planes"), planes)?;
    let script = r#"openssl ecparam -genkey -name prime256v1 -noout -out key; openssl req -x509 -key key -subj /CN=a -out crt
        echo "$(openssl rand -hex 16),a,a,system:masters" >tokens
        xargs -0 -n 3 -P "$1" "$2/benches/planes.sh" "$PWD" "$3" "$4" <planes"#;
    let theirs = bench
        .measure("sh", &["-ec", script, "sh", &bench.cores, ROOT, kubectl.trim(), &bundle])?
        .seconds;
    Ok(vec![("check / a shell script", ours / theirs)])
}

/// Neither side has a lock or an index to begin with.
fn cache(bench: &Bench) -> Outcome<Vec<(&'static str, f64)>> {
    let versions: Vec<String> = releases()?.into_keys().collect();
    let fresh = |script: &str, words: &[&str]| {
        let script = format!("mkdir empty; cd empty; {script}");
        let sample = bench.measure("sh", &[&["-ec", &script, "sh"], words].concat());
        fs::remove_dir_all(bench.path("empty"))?;
        sample.map(|sample| sample.seconds)
    };
    let ours = fresh(r#"KUBEMATRIX_CACHE=$PWD "$1" fetch --versions "$2""#, &[KUBEMATRIX, &versions.join(",")])?;
    let script = r#"export MAMBA_ROOT_PREFIX="$PWD" CONDA_PKGS_DIRS="$PWD/pkgs"
        micromamba create --yes --quiet --no-deps --channel conda-forge --name etcd 'etcd=3'
        printf '%s\n' $2 | xargs -P "$1" -I V micromamba create --yes --quiet --no-deps --channel conda-forge --name V kubernetes-server=V"#;
    Ok(vec![("filling the cache / micromamba", ours / fresh(script, &[&bench.cores, &versions.join(" ")])?)])
}

fn scale(bench: &Bench) -> Outcome<Vec<(&'static str, f64)>> {
    let run = |count| {
        let test = |n| {
            format!(
                "  - {{name: t{n}, steps: [{{create: &m{n} {{apiVersion: v1, kind: ConfigMap, metadata: {{name: m{n}}}}}}}, {{get: *m{n}}}]}}\n"
            )
        };
        fs::write(
            bench.path("many.yaml"),
            format!("name: many\ntests:\n{}", (0..count).map(test).collect::<String>()),
        )?;
        bench.run(&["run", "many.yaml", "--versions", "1.34"])
    };
    let (few, many) = (run(500)?, run(5000)?);
    Ok(vec![
        ("5,000 tests / 500 tests", many.seconds / few.seconds),
        ("5,000 tests, the runner's peak memory, MB", many.megabytes),
    ])
}

fn kind(bench: &Bench) -> Outcome<Vec<(&'static str, f64)>> {
    let run = |column| bench.in_containers("", &["--cluster", column]);
    Ok(vec![("five suites on 1.30, kind / native", run("1.30.3-kind")? / run("1.30.3")?)])
}

fn nodes(bench: &Bench) -> Outcome<Vec<(&'static str, f64)>> {
    let suite = |replicas: u32| -> Outcome<String> {
        let deployment = "apiVersion: apps/v1, kind: Deployment, metadata: {name: a}";
        let template =
            format!("{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: c, image: '{SLEEP_IMAGE}'}}]}}}}");
        let create = format!(
            "{{create: {{{deployment}, spec: {{replicas: {replicas}, selector: {{matchLabels: {{a: b}}}}, template: {template}}}}}}}"
        );
        let assert = format!("{{assert: {{{deployment}, status: {{readyReplicas: {replicas}}}}}, timeout: 10m}}");
        let path = bench.path(&format!("ready-{replicas}.yaml"));
        fs::write(&path, format!("name: ready\ntests: [{{name: ready, steps: [{create}, {assert}]}}]\n"))?;
        Ok(path.display().to_string())
    };
    fs::write(bench.path("boot.yaml"), BOOT)?;
    bench.run(&["fetch", "--versions", "1.30.3", "--nodes", "1"])?;
    let (one, thousand) = (suite(1)?, suite(1000)?);
    let boot = bench.run(&["run", "boot.yaml", "--versions", "1.30.3"])?.seconds;
    let simulated = |suite| bench.run(&["run", suite, "--versions", "1.30.3", "--nodes", "1"]);
    let (ready, many) = (simulated(&one)?.seconds, simulated(&thousand)?);
    let on_kind =
        bench.in_containers(&format!("loadImages: [{SLEEP_IMAGE}]\n"), &[&one, "--cluster", "1.30.3-kind"])?;
    Ok(vec![
        ("a ready Deployment, kind / simulated nodes", on_kind / ready),
        ("a ready Deployment, simulated nodes / booting only", ready / boot),
        ("1,000 ready Pods / booting only", many.seconds / boot),
        ("1,000 ready Pods, the runner's peak memory, MB", many.megabytes),
    ])
}

#[derive(Deserialize)]
struct File {
    checksum: String,
}

/// The newest release of each minor in the lock, with its servers' file and its etcd's.
fn releases() -> Outcome<BTreeMap<String, [File; 2]>> {
    #[derive(Deserialize)]
    struct Lock {
        platforms: BTreeMap<String, BTreeMap<String, Pins>>,
    }
    #[derive(Deserialize)]
    struct Pins {
        releases: BTreeMap<String, [File; 2]>,
    }
    let lock: Lock = serde_saphyr::from_str(&fs::read_to_string(Path::new(ROOT).join("matrix.lock"))?)?;
    let all = lock
        .platforms
        .into_values()
        .flat_map(BTreeMap::into_values)
        .flat_map(|pins| pins.releases);
    let by_minor: BTreeMap<_, _> =
        all.map(|release| (release.0.split('.').nth(1).map(str::to_owned), release)).collect();
    Ok(by_minor.into_values().collect())
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn run(&self, arguments: &[&str]) -> Outcome<Sample> {
        self.measure(KUBEMATRIX, arguments)
    }

    /// Runs inside `.ci/containers`, whose own set-up is left out by taking the time that the run prints. `settings` add
    /// to the container tests' matrix.yaml.
    fn in_containers(&self, settings: &str, arguments: &[&str]) -> Outcome<f64> {
        let config = self.path("containers/matrix.yaml").display().to_string();
        fs::create_dir_all(self.path("containers"))?;
        for file in ["tests/containers/kind.yaml", "matrix.lock"].map(Path::new) {
            fs::copy(Path::new(ROOT).join(file), self.path("containers").join(file.file_name().unwrap_or_default()))?;
        }
        fs::write(&config, fs::read_to_string(Path::new(ROOT).join("tests/containers/matrix.yaml"))? + settings)?;
        self.run(&["fetch", "--config", &config, "--cluster", "1.30.3"])?;
        let out = self.path("results").display().to_string();
        let words = [&[KUBEMATRIX, "run", "--config", &config, "--out", &out], arguments].concat();
        let printed = self.measure(&format!("{ROOT}/.ci/containers"), &words)?.printed;
        let seconds = printed
            .lines()
            .find_map(|line| line.strip_suffix(" s")?.rsplit(" in ").next()?.parse().ok());
        Ok(seconds.ok_or("the run printed no time")?)
    }

    fn measure(&self, program: &str, arguments: &[&str]) -> Outcome<Sample> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.path(""))
            .env("KUBEMATRIX_WARM", self.path("warm"))
            .env("KUBEMATRIX_SOURCES", "conda-forge")
            .stdin(Stdio::null());
        command
            .stdout(fs::File::create(self.path("stdout"))?)
            .stderr(fs::File::create(self.path("stderr"))?);
        let (began, mut child, mut kilobytes) = (Instant::now(), command.spawn()?, 0.0);
        let status = loop {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let peak = status
                .lines()
                .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
            kilobytes = peak.unwrap_or(kilobytes);
            match child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        let (seconds, errors) = (began.elapsed().as_secs_f64(), fs::read_to_string(self.path("stderr"))?);
        if !status.success() {
            return Err(format!(
                "`{program} {}` ended with {status}: {}",
                arguments[0],
                errors.lines().last().unwrap_or_default()
            )
            .into());
        }
        Ok(Sample { seconds, megabytes: kilobytes * 1.024 / 1000.0, printed: fs::read_to_string(self.path("stdout"))? })
    }
}
