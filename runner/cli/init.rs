use std::{fs, path::PathBuf};

use super::{
    exit::{Exit, Outcome},
    say,
};
use crate::{
    config::{InputError, Problem},
    fault::Doing,
    host::write_atomically,
};

const FILES: [(&str, &str); 2] = [
    ("matrix.yaml", include_str!("starter/matrix.yaml")),
    ("suites/example.yaml", include_str!("starter/example.yaml")),
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to write them [default: the working folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub(super) fn init(args: &Args) -> Outcome {
    let folder = args.folder.clone().unwrap_or_default();
    let files = FILES.map(|(name, text)| (folder.join(name), text));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let problem = Problem::new("it exists already, so nothing was written").hint("name another folder");
        return Err(InputError::about(path.display(), problem).into());
    }
    let suites = folder.join("suites");
    fs::create_dir_all(&suites).doing(format_args!("create {}", suites.display()))?;
    for (path, text) in &files {
        write_atomically(path, text.as_bytes())?;
        say(format_args!("wrote {}", path.display()));
    }
    match &args.folder {
        Some(_) => say(format_args!("next: kubematrix run -c {}", shell_words::quote(&files[0].0.to_string_lossy()))),
        None => say("next: kubematrix run"),
    }
    Ok(Exit::Success)
}
