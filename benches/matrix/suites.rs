//! Runs of suites, against other runs of kubematrix.

use std::fs;

use crate::{Figures, Outcome, bench::Bench};

const BOOT: &str = "name: boot\ntests: [{name: boot, steps: [{request: {path: /version}}]}]\n";
const SLEEP_IMAGE: &str = "localhost/kubematrix-sleep:local";

pub fn suites(bench: &Bench) -> Outcome<Figures> {
    fs::write(bench.path("boot.yaml"), BOOT)?;
    let boot = bench.run(&["run", "boot.yaml"])?.seconds;
    let (cold, cold_lease) = (bench.run(&["run"])?, bench.run(&["run", "builtin:lease"])?.seconds);

    let warm_lease = bench.run(&["up"]).and_then(|_| bench.run(&["run", "builtin:lease"]))?.seconds;
    Ok(vec![
        ("booting only, s", boot),
        ("five suites, cold / booting only", cold.seconds / boot),
        ("lease, cold / booting only", cold_lease / boot),
        ("lease, cold / warm", cold_lease / warm_lease),
        ("five suites, the runner's share of the CPU, %", 100.0 * cold.own_cpu_seconds / cold.cpu_seconds),
        ("five suites, the runner's peak memory, MB", cold.megabytes),
    ])
}

pub fn scale(bench: &Bench) -> Outcome<Figures> {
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

pub fn kind(bench: &Bench) -> Outcome<Figures> {
    let run = |column| bench.in_containers("", &["--cluster", column]);
    Ok(vec![("five suites on 1.30, kind / native", run("1.30.3-kind")? / run("1.30.3")?)])
}

pub fn nodes(bench: &Bench) -> Outcome<Figures> {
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
