//! The binary, as a user runs it. Whatever concerns Kubernetes runs on real control planes, which the first run
//! downloads into the user's cache; if that is impossible, the tests fail.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod actions;
mod blame;
mod builtin;
mod calls;
mod cascades;
mod chainsaw;
mod check;
mod clusters;
mod commands;
mod dependencies;
mod engines;
mod evidence;
mod existing;
mod explain;
mod faults;
mod finalizers;
mod flags;
mod hosts;
mod init;
mod input;
mod kuttl;
mod lifecycle;
mod mirror;
mod mutants;
mod neighbours;
mod nodes;
mod out;
mod own;
mod processes;
mod profiles;
mod project;
mod proxy;
mod released;
mod releases;
mod removed;
mod reports;
mod repositories;
mod reuse;
mod saved;
mod secrets;
mod shared_cluster;
mod sharing;
mod soak;
mod sources;
mod steps;
mod tags;
mod toolchains;
mod upgrades;
mod verdicts;
mod versions;
mod warm;
mod workflows;
