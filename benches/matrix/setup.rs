//! What it takes before a first run.

use std::fs;

use crate::{
    Figures, KUBEMATRIX, Outcome,
    bench::{Bench, releases},
};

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
