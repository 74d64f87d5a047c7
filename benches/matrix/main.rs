//! Every ratio on `docs/performance.md`, which has the method. Arguments name the groups to run.

mod bench;
mod faults;
mod scripts;
mod setup;
mod suites;

use std::{env, error::Error, fs, path::Path};

use self::bench::Bench;

const KUBEMATRIX: &str = env!("CARGO_BIN_EXE_kubematrix");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const DEFAULT_ROUNDS: usize = 3;
const GROUPS: [(&str, Group); 11] = [
    ("charts", scripts::charts),
    ("lifecycle", scripts::lifecycle),
    ("profiles", scripts::profiles),
    ("envtest", scripts::envtest),
    ("faults", faults::faults),
    ("suites", suites::suites),
    ("check", scripts::check),
    ("cache", setup::cache),
    ("scale", suites::scale),
    ("kind", suites::kind),
    ("nodes", suites::nodes),
];

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Figures = Vec<(&'static str, f64)>;
type Group = fn(&Bench) -> Outcome<Figures>;

fn main() -> Outcome {
    let rounds = env::var("ROUNDS").map_or(Ok(DEFAULT_ROUNDS), |text| text.parse())?;
    let named: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let bench = Bench { folder: tempfile::tempdir()?, cores: std::thread::available_parallelism()?.to_string() };
    fs::copy(Path::new(ROOT).join("matrix.lock"), bench.path("matrix.lock"))?;
    // No download may be timed. A command brings kubectl and helm, and nodes bring the scheduler.
    fs::write(bench.path("tools.yaml"), "commands: [{name: tools, run: kubectl}]\n")?;
    bench.run(&["fetch", "--config", "tools.yaml", "--nodes", "1"])?;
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
