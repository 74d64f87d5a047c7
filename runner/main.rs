//! kubematrix runs tests on a real cluster of each Kubernetes version. `docs/architecture.md` is the map.

mod api;
mod audit;
mod binaries;
mod chainsaw;
mod check;
mod cli;
mod cluster;
mod compare;
mod engine;
mod exec;
mod expression;
mod faults;
mod host;
mod input;
mod install;
mod judge;
mod kuttl;
mod matching;
mod model;
mod plan;
mod project;
mod proxy;
mod rbac;
mod report;
mod results;
mod secrets;
mod session;
mod starter;
mod steps;
mod suite;

use std::process::ExitCode;

use clap::Parser;

const USER_AGENT: &str = concat!("kubematrix/", env!("CARGO_PKG_VERSION"));

/// Parsing and matching recurse as deep as the input nests, and unoptimised frames are large.
const STACK_BYTES: usize = 32 << 20;

fn main() -> ExitCode {
    if host::is_supervisor() {
        return if host::supervise().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    if let Some(outcome) = host::run_as_sandbox() {
        return outcome.inspect_err(|fault| report::print_error(fault)).unwrap_or(ExitCode::FAILURE);
    }
    // The first thread's stack cannot be made larger.
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run) {
        Ok(thread) => thread.join().unwrap_or(ExitCode::from(cli::Exit::Infrastructure as u8)),
        Err(cause) => no_threads(&cause),
    }
}

fn no_threads(cause: &std::io::Error) -> ExitCode {
    report::print_error(format_args!("cannot start threads: {cause}"));
    ExitCode::from(cli::Exit::Infrastructure as u8)
}

fn run() -> ExitCode {
    let cli = cli::Cli::parse();
    host::raise_open_file_limit();
    for (name, value) in std::env::vars_os() {
        secrets::learn_variable(&name, &value);
    }
    set_up_tls();
    let _ = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build_global();
    match tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
    {
        Ok(runtime) => {
            let exit = runtime.block_on(cli.execute());
            // An interrupted run does not wait for an archive to finish unpacking.
            runtime.shutdown_background();
            ExitCode::from(exit as u8)
        }
        Err(cause) => no_threads(&cause),
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with no CMake")]
fn set_up_tls() {
    use rustls::crypto::{CryptoProvider, ring};
    // The default offers P-384 first, which is slow on old apiservers.
    let kx_groups = vec![ring::kx_group::X25519, ring::kx_group::SECP256R1, ring::kx_group::SECP384R1];
    let _ = CryptoProvider { kx_groups, ..ring::default_provider() }.install_default();
}

/// Property tests take the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), cases: 128, failure_persistence: None, ..Config::default() }
}
