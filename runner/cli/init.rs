use std::{fs, path::PathBuf};

use super::{Exit, exit::Outcome};
use crate::{
    host::write_atomically,
    input::InputError,
    model::{Doing, Problem},
    report::print_line,
};

const FILES: [(&str, &str); 2] = [
    ("matrix.yaml", include_str!("starter/matrix.yaml")),
    ("suites/example.yaml", include_str!("starter/example.yaml")),
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to write them [default: the working directory]
    #[arg(value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub(super) fn init(args: &Args) -> Outcome {
    let dir = args.dir.clone().unwrap_or_default();
    let files = FILES.map(|(name, text)| (dir.join(name), text));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let problem = Problem::new("it exists already, so nothing was written").hint("name another directory");
        return Err(InputError::about(path.display(), problem).into());
    }
    let suites = dir.join("suites");
    fs::create_dir_all(&suites).doing(format_args!("create {}", suites.display()))?;
    for (path, text) in &files {
        write_atomically(path, text.as_bytes())?;
        print_line(format_args!("wrote {}", path.display()));
    }
    match &args.dir {
        Some(_) => {
            print_line(format_args!("next: kubematrix run -c {}", shell_words::quote(&files[0].0.to_string_lossy())))
        }
        None => print_line("next: kubematrix run"),
    }
    Ok(Exit::Success)
}
