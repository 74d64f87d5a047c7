//! The full matrix against only booting its clusters. `docs/performance.md` has the method.

use std::{
    error::Error,
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const DEFAULT_ROUNDS: usize = 3;
const ONE_REQUEST: &str = "name: boot\ntests: [{name: boot, steps: [{request: {path: /version}}]}]\n";

type Outcome<T> = Result<T, Box<dyn Error>>;

struct Sample {
    seconds: f64,
    runner_megabytes: f64,
}

fn main() -> Outcome<()> {
    let rounds = std::env::var("ROUNDS").map_or(Ok(DEFAULT_ROUNDS), |text| text.parse())?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("matrix.lock"), folder.join("matrix.lock"))?;
    fs::write(folder.join("boot.yaml"), ONE_REQUEST)?;
    measure(folder, &["fetch"])?;

    let (mut boots, mut fulls, mut others, mut memory) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        let boot = measure(folder, &["run", "boot.yaml"])?.seconds;
        let full = measure(folder, &["run"])?;
        let without_restart = measure(folder, &["run", "--filter", "^(lease|trigger|taint-apply|create-or-replace)/"])?;
        boots.push(boot);
        fulls.push(full.seconds / boot);
        others.push(without_restart.seconds / boot);
        memory.push(full.runner_megabytes);
    }
    println!("booting only                          {}", summary(boots, " s"));
    println!("five suites / booting only            {}", summary(fulls, "×"));
    println!("all but crd-upgrade / booting only    {}", summary(others, "×"));
    println!("runner's peak memory, five suites     {}", summary(memory, " MB"));
    Ok(())
}

fn measure(folder: &Path, arguments: &[&str]) -> Outcome<Sample> {
    let began = Instant::now();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubematrix"));
    let mut child = command.args(arguments).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut peak_kilobytes = 0.0;
    let status = loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
        peak_kilobytes = peak.unwrap_or(peak_kilobytes);
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    if !status.success() {
        return Err(format!("`kubematrix {}` ended with {status}", arguments.join(" ")).into());
    }
    Ok(Sample { seconds: began.elapsed().as_secs_f64(), runner_megabytes: peak_kilobytes * 1.024 / 1000.0 })
}

/// The median, and the least and the greatest.
fn summary(mut values: Vec<f64>, unit: &str) -> String {
    values.sort_by(f64::total_cmp);
    match (values.first(), values.get(values.len() / 2), values.last()) {
        (Some(least), Some(median), Some(greatest)) => format!("{median:.2}{unit} ({least:.2}–{greatest:.2})"),
        _ => "not measured".into(),
    }
}
