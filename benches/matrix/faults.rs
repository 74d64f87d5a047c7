//! `--faults` on the Go example.

use std::fs;

use crate::{Figures, KUBEMATRIX, Outcome, ROOT, bench::Bench};

const SITES: usize = 20;
const STAMP: &str = "      - run: date +%s.%N >>stamps\n";

pub fn faults(bench: &Bench) -> Outcome<Figures> {
    let copy = r#"rm -rf operator; cp -r "$1/examples/go-operator" operator; cp matrix.lock operator; cd operator
        go build -o manager ./cmd; sed -i -e '/build:/d' -e 's/${{ bin }}/./' matrix.yaml"#;
    bench.measure("sh", &["-ec", copy, "sh", ROOT])?;
    let run = |flags: &str| {
        let script = format!(r#"cd operator; rm -f stamps; "$1" {flags} --versions 1.34"#);
        bench.measure("sh", &["-ec", &script, "sh", KUBEMATRIX])
    };
    // With no budget there are only clean runs: one without the proxy, and two through it.
    let only_clean = "run site.yaml --faults --fault-budget 0 --fail-on never";

    fs::write(bench.path("operator/site.yaml"), suite(SITES))?;
    run(only_clean)?;
    let stamps: Vec<f64> = fs::read_to_string(bench.path("operator/stamps"))?
        .lines()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    let [a, b, c, d, e, f] = stamps[..] else { return Err("the test did not run three times".into()) };
    let proxy = f64::midpoint(d - c, f - e) / (b - a);

    fs::write(bench.path("operator/site.yaml"), suite(1))?;
    let [cold, without, with] =
        ["run site.yaml", only_clean, "run site.yaml --faults"].map(|flags| run(flags).map(|run| run.seconds));
    let count = fs::read_to_string(bench.path("operator/results/results.json"))?
        .matches("\"occurrence\"")
        .count();
    let fault = (with? - without?) / count as f64;
    run("up")?;
    Ok(vec![
        ("a fault / its test on a warm cluster", fault / run("run site.yaml")?.seconds),
        ("a fault / its test on a new cluster", fault / cold?),
        ("a test's steps through the proxy / without", proxy),
    ])
}

fn suite(sites: usize) -> String {
    let site = |index| {
        let object = format!("apiVersion: example.kubematrix.dev/v1, kind: Website, metadata: {{name: s{index}}}");
        format!(
            "      - create: {{{object}, spec: {{image: a:1, replicas: 1}}}}\n      - assert: {{{object}, status: {{readyReplicas: 1}}}}\n"
        )
    };
    format!(
        "name: site\ntests:\n  - name: ready\n    steps:\n{STAMP}{}{STAMP}",
        String::from_iter((0..sites).map(site))
    )
}
