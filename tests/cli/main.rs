//! The binary, as a user runs it. Whatever concerns Kubernetes runs on real control planes, which the first run
//! downloads into the user's cache; if that is impossible, the tests fail.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod actions;
mod builtin;
mod clusters;
mod commands;
mod engines;
mod existing;
mod explain;
mod input;
mod kuttl;
mod mirror;
mod own;
mod project;
mod reports;
mod sources;
mod steps;
mod upgrades;
mod workflows;
