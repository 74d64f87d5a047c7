use std::path::Path;

use super::{Exit, exit::CliResult, options::ConfigFlag};
use crate::{
    cluster::ProfileDefinition,
    model::DEFAULT_PROFILE,
    report::{one_line, print_text},
};

const DEFAULT_DESCRIPTION: &str = "A cluster as kubeadm sets it up, with a cluster admin who installs.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Say what this one imitates, from which source, and what it leaves out
    name: Option<String>,
    #[command(flatten)]
    config: ConfigFlag,
}

pub(super) fn list(args: &Args) -> CliResult {
    let catalog = args.config.load()?.profile_catalog();
    if let Some(name) = &args.name {
        match catalog.load(name, Path::new(""))? {
            Some(definition) => describe(&definition),
            None => print_text(DEFAULT_DESCRIPTION),
        }
        return Ok(Exit::Success);
    }
    let names = [vec![DEFAULT_PROFILE.to_owned()], catalog.names()].concat();
    let width = names.iter().map(String::len).max().unwrap_or_default();
    for name in &names {
        let description = match catalog.load(name, Path::new(""))? {
            Some(mut definition) => definition.about.pop().and_then(|about| about.description).unwrap_or_default(),
            None => DEFAULT_DESCRIPTION.to_owned(),
        };
        print_text(format!("{name:width$}  {}", one_line(&description)).trim_end());
    }
    print_text("\n`kubematrix profiles NAME` says what one follows, and what it leaves out.");
    Ok(Exit::Success)
}

fn describe(definition: &ProfileDefinition) {
    let versions = definition.versions().unwrap_or_else(|| "every version".to_owned());
    print_text(format_args!("{}, on {versions}", one_line(&definition.id.label)));
    for about in definition.about.iter().rev() {
        let description = about.description.as_deref().map(one_line).unwrap_or_default();
        print_text(format!("\n{}: {description}", about.name).trim_end());
        about
            .source
            .iter()
            .for_each(|source| print_text(format_args!("  source: {}", one_line(source))));
        about
            .leaves_out
            .iter()
            .for_each(|what| print_text(format_args!("  leaves out: {}", one_line(what))));
    }
}
