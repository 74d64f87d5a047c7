//! The directory in which everything runs, and how a command is measured.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::Deserialize;

use crate::{KUBEMATRIX, Outcome, ROOT};

/// Linux reports CPU time to programs in this unit on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Bench {
    pub folder: tempfile::TempDir,
    pub cores: String,
}

pub struct Sample {
    pub seconds: f64,
    /// With that of its children.
    pub cpu_seconds: f64,
    pub own_cpu_seconds: f64,
    pub megabytes: f64,
    pub printed: String,
}

#[derive(Deserialize)]
pub struct File {
    pub checksum: String,
}

/// The newest release of each minor in the lock, with its servers' file and its etcd's.
pub fn releases() -> Outcome<BTreeMap<String, [File; 2]>> {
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
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome<Sample> {
        self.measure(KUBEMATRIX, arguments)
    }

    /// Runs inside `.ci/containers`, whose own set-up is left out by taking the time that the run prints. `settings` add
    /// to the container tests' matrix.yaml.
    pub fn in_containers(&self, settings: &str, arguments: &[&str]) -> Outcome<f64> {
        let config = self.path("containers/matrix.yaml").display().to_string();
        fs::create_dir_all(self.path("containers"))?;
        for file in ["tests/containers/kind.yaml", "matrix.lock"].map(Path::new) {
            fs::copy(Path::new(ROOT).join(file), self.path("containers").join(file.file_name().unwrap_or_default()))?;
        }
        fs::write(&config, fs::read_to_string(Path::new(ROOT).join("tests/containers/matrix.yaml"))? + settings)?;
        let containers = format!("{ROOT}/.ci/containers");
        self.measure(&containers, &["--fetch", KUBEMATRIX, "--config", &config])?;
        let out = self.path("results").display().to_string();
        let words = [&[KUBEMATRIX, "run", "--config", &config, "--out", &out], arguments].concat();
        let printed = self.measure(&containers, &words)?.printed;
        let seconds = printed
            .lines()
            .find_map(|line| line.strip_suffix(" s")?.rsplit(" in ").next()?.parse().ok());
        Ok(seconds.ok_or("the run printed no time")?)
    }

    pub fn measure(&self, program: &str, arguments: &[&str]) -> Outcome<Sample> {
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
        let cpu_before = cpu_of_children()?;
        let (began, mut child, mut kilobytes) = (Instant::now(), command.spawn()?, 0.0);
        let mut ticks = 0.0;
        let status = loop {
            ticks = cpu_ticks(child.id()).unwrap_or(ticks);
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
        let cpu_seconds = cpu_of_children()? - cpu_before;
        Ok(Sample {
            seconds,
            cpu_seconds,
            own_cpu_seconds: ticks / TICKS_PER_SECOND,
            megabytes: kilobytes * 1.024 / 1000.0,
            printed: fs::read_to_string(self.path("stdout"))?,
        })
    }
}

fn cpu_of_children() -> Outcome<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1000.0)
}

/// The user and system time of a process, without its children.
fn cpu_ticks(process: u32) -> Option<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    stat.rsplit(')')
        .next()?
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().ok())
        .sum()
}
