//! `check` and `exec`, against the scripts that one would write without them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::{
    Figures, KUBEMATRIX, Outcome, ROOT,
    bench::{Bench, File, releases},
};

const CHART_VERSIONS: [&str; 2] = ["1.30", "1.34"];
const ENVTEST_VERSIONS: [&str; 4] = ["1.31", "1.32", "1.33", "1.34"];

/// One release's programs, as directories of the cache.
struct Plane {
    minor: String,
    etcd: String,
    servers: String,
}

pub fn check(bench: &Bench) -> Outcome<Figures> {
    let bundle = env::var_os("BUNDLE").map_or_else(|| Path::new(ROOT).join("examples/operator/deploy"), PathBuf::from);
    let bundle = std::path::absolute(bundle)?.display().to_string();
    let ours = bench.run(&["check", &bundle, "--fail-on", "never"])?.seconds;
    let kubectl = tool(bench, "1.25", "kubectl")?;
    // A refusal of some object is a result. That nothing was created is not.
    let create = shell_words::join([&kubectl, "create", "--validate=false", "--filename", &bundle]);
    let theirs = on_planes(bench, &planes(bench, &[])?, &kubectl, &format!("{create} | grep -c created"))?;
    Ok(vec![("check / a shell script", ours / theirs)])
}

fn copy_charts(bench: &Bench) -> Outcome {
    let copy = r#"rm -rf charts earlier; if [ -n "${CHARTS:-}" ]; then (cd "$1"; cp -r "$CHARTS" "$2"); else
        mkdir charts; for n in $(seq 20); do cp -r "$1/examples/chart" "charts/chart-$n"; done; fi"#;
    bench
        .measure("sh", &["-ec", copy, "sh", ROOT, &bench.path("charts").display().to_string()])
        .map(drop)
}

pub fn profiles(bench: &Bench) -> Outcome<Figures> {
    copy_charts(bench)?;
    let check = |profile| {
        bench.run(&["check", "charts", "--versions", "1.34", "--jobs", "1", "--fail-on", "never", "--profile", profile])
    };
    let default = check("default")?.seconds;
    let measures = [
        "profile / default: restricted",
        "profile / default: quota",
        "profile / default: tenant",
        "profile / default: eks",
        "profile / default: autopilot",
        "profile / default: openshift",
    ];
    let ratio =
        |measure: &'static str| Ok((measure, check(measure.rsplit(' ').next().unwrap_or_default())?.seconds / default));
    measures.into_iter().map(ratio).collect()
}

pub fn charts(bench: &Bench) -> Outcome<Figures> {
    copy_charts(bench)?;
    let (kubectl, helm) = (tool(bench, "1.34", "kubectl")?, tool(bench, "1.34", "helm")?);
    let versions = CHART_VERSIONS.join(",");
    let check = |flags: &[&str]| bench.run(&[&["check", "charts", "--versions", &versions], flags].concat());
    let cold = check(&["--out", "earlier"])?.seconds;
    let install = format!(
        r#"n=0; for chart in {}/*/; do n=$((n + 1)); {} install r$n "$chart" --namespace n$n --create-namespace; done"#,
        shell_words::quote(&bench.path("charts").display().to_string()),
        shell_words::quote(&helm)
    );
    let theirs = on_planes(bench, &planes(bench, &CHART_VERSIONS)?, &kubectl, &install)?;
    let unchanged = check(&["--reuse", "earlier"])?.seconds;
    bench.measure("sh", &["-ec", r#"set -- charts/*/Chart.yaml; printf '\n# edited\n' >>"$1""#])?;
    let one_changed = check(&["--reuse", "earlier"])?.seconds;
    Ok(vec![
        ("charts, cold, s", cold),
        ("charts, cold / helm on one control plane a version", cold / theirs),
        ("charts, cold / --reuse with nothing changed", cold / unchanged),
        ("charts, cold / --reuse with one chart changed", cold / one_changed),
    ])
}

pub fn lifecycle(bench: &Bench) -> Outcome<Figures> {
    copy_charts(bench)?;
    let (kubectl, helm) = (tool(bench, "1.34", "kubectl")?, tool(bench, "1.34", "helm")?);
    let versions = CHART_VERSIONS.join(",");
    let ours = bench
        .run(&["check", "charts", "--lifecycle", "--versions", &versions, "--fail-on", "never"])?
        .seconds;
    let words = [&format!("{ROOT}/benches/lifecycle.sh"), &helm, &kubectl, &bench.path("charts").display().to_string()];
    let script = format!("{}/*/", shell_words::join(words));
    let planes = planes(bench, &CHART_VERSIONS)?;
    let shared = on_planes(bench, &planes, &kubectl, &script)?;
    let isolated = on_planes(bench, &planes, &kubectl, &format!("ISOLATED=1 {script}"))?;
    Ok(vec![
        ("--lifecycle / a script with one install a chart", ours / shared),
        ("--lifecycle / a script that isolates the scenarios", ours / isolated),
    ])
}

pub fn envtest(bench: &Bench) -> Outcome<Figures> {
    let copy = r#"rm -rf operator; cp -r "$1/examples/go-operator" operator; cp matrix.lock operator; cd operator
        rm matrix.yaml; go test -run '^$' ./..."#;
    bench.measure("sh", &["-ec", copy, "sh", ROOT])?;
    let versions = ENVTEST_VERSIONS.join(",");
    let planes = planes(bench, &ENVTEST_VERSIONS)?;
    let test = "go test -count=1 ./...";
    let exec = format!(r#"cd operator; "$1" exec --versions "$2" -- {test}"#);
    let ours = bench.measure("sh", &["-ec", &exec, "sh", KUBEMATRIX, &versions])?.seconds;
    let plain = format!(
        "cd operator; while [ $# != 0 ]; do TEST_ASSET_ETCD=$1/etcd TEST_ASSET_KUBE_APISERVER=$2/kube-apiserver {test}; shift 2; done"
    );
    let folders = planes.iter().flat_map(|plane| [&*plane.etcd, &plane.servers]);
    let words = Vec::from_iter(["-ec", &plain, "sh"].into_iter().chain(folders));
    Ok(vec![("a Go operator's tests, exec / a loop of envtest", ours / bench.measure("sh", &words)?.seconds)])
}

/// The path of the program that kubematrix would use with that version.
fn tool(bench: &Bench, version: &str, name: &str) -> Outcome<String> {
    let found = bench.run(&["shell", version, "--", "sh", "-c", &format!("readlink -f \"$(command -v {name})\"")])?;
    Ok(found.printed.trim().to_owned())
}

/// With no `minors`, of all in the lock.
fn planes(bench: &Bench, minors: &[&str]) -> Outcome<Vec<Plane>> {
    let printed = bench.run(&["fetch"])?.printed;
    let cache = printed.rsplit("cache: ").next().unwrap_or_default().trim();
    let folder = |file: &File| format!("{cache}/bin/{}", file.checksum.trim_start_matches("sha256:"));
    let plane = |(version, [servers, etcd]): (String, [File; 2])| {
        let minor = version.split('.').nth(1)?.to_owned();
        let is_wanted = minors.is_empty() || minors.contains(&&*format!("1.{minor}"));
        is_wanted.then(|| Plane { minor, etcd: folder(&etcd), servers: folder(&servers) })
    };
    Ok(releases()?.into_iter().filter_map(plane).collect())
}

/// Boots each plane, one for each core at a time, and runs the script `work` on it. Gives the seconds for all.
fn on_planes(bench: &Bench, planes: &[Plane], kubectl: &str, work: &str) -> Outcome<f64> {
    let words = planes
        .iter()
        .map(|Plane { minor, etcd, servers }| format!("{minor}\0{etcd}\0{servers}\0"));
    fs::write(bench.path("planes"), words.collect::<String>())?;
    let script = r#"openssl ecparam -genkey -name prime256v1 -noout -out key; openssl req -x509 -key key -subj /CN=a -out crt
        echo "$(openssl rand -hex 16),a,a,system:masters" >tokens
        xargs -0 -n 3 -P "$1" "$2/benches/planes.sh" "$PWD" "$3" "$4" <planes"#;
    Ok(bench.measure("sh", &["-ec", script, "sh", &bench.cores, ROOT, kubectl, work])?.seconds)
}
