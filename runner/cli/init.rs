use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::PathBuf,
};

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::CliResult,
};
use crate::{
    binaries::Resolver,
    host::write_atomically,
    input::{InputError, OwnFiles},
    install::PackageLoader,
    model::{FaultContext, Problem},
    report::{one_line, print_line, print_warning},
    starter::Starter,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The project [default: the working directory]
    #[arg(value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub(super) async fn init(args: &Args) -> CliResult {
    let dir = args.dir.clone().unwrap_or_default();
    let read = async |Context { planner, .. }: &mut Context| {
        // The lock is left for the first run to write.
        let mut resolver = Resolver::new(&planner.store, dir.join("matrix.lock"))?;
        let mut loader =
            PackageLoader::new(&planner.store, &mut resolver, OwnFiles::default(), HashSet::new(), BTreeMap::new());
        Ok(planner.interrupt.run_until_interrupted(Starter::for_project(&dir, &mut loader)).await?)
    };
    let Starter { files, found, warnings, commands } = EngineFlags::default().with_context(read).await?;
    let files: Vec<_> = files.into_iter().map(|(name, text)| (dir.join(name), text)).collect();
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let problem = Problem::new("it exists already, so nothing was written").hint("name another directory");
        return Err(InputError::about(path.display(), problem).into());
    }
    found.iter().for_each(|what| print_line(format_args!("found {}", one_line(what))));
    for (path, text) in &files {
        let parent = path.parent().unwrap_or(&dir);
        fs::create_dir_all(parent).doing(format_args!("create {}", parent.display()))?;
        write_atomically(path, text.as_bytes())?;
        print_line(format_args!("wrote {}", path.display()));
    }
    warnings.iter().for_each(print_warning);
    let config = match args.dir {
        Some(_) => format!(" -c {}", shell_words::quote(&dir.join("matrix.yaml").to_string_lossy())),
        None => String::new(),
    };
    for command in commands {
        print_line(format_args!("next: kubematrix {command}{config}"));
    }
    Ok(Exit::Success)
}
