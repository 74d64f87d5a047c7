//! What it takes before a first run.

use std::fs;

use crate::{
    Figures, KUBEMATRIX, Outcome, ROOT,
    bench::{Bench, releases},
};

/// The first release.
const RELEASED: &str = "bf554e6";

/// Neither side has a lock or an index to begin with.
pub fn cache(bench: &Bench) -> Outcome<Figures> {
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

/// Each is built from nothing, with its crates already downloaded.
pub fn install(bench: &Bench) -> Outcome<Figures> {
    let cpu_seconds = |commit| -> Outcome<f64> {
        let export = r#"mkdir source; git -C "$1" archive "$2" | tar -x -C source; cd source; cargo fetch --locked"#;
        bench.measure("sh", &["-ec", export, "sh", ROOT, commit])?;
        let words =
            ["install", "--locked", "--offline", "--path=source", "--root=source/root", "--target-dir=source/target"];
        let sample = bench.measure(env!("CARGO"), &words);
        fs::remove_dir_all(bench.path("source"))?;
        Ok(sample?.cpu_seconds)
    };
    let (now, released) = (cpu_seconds("HEAD")?, cpu_seconds(RELEASED)?);
    Ok(vec![
        ("cargo install, CPU minutes", now / 60.0),
        ("cargo install, CPU time / the first release's", now / released),
    ])
}
