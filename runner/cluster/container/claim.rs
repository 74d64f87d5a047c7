//! Containers outlive the runner, so each cluster is noted in a file before it is made. The file is locked while its
//! run lives, and whatever an unlocked one names is removed by the next run. Nothing else is ever touched.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Runtime;
use crate::{
    fault::{Doing, Fault},
    host::random_name,
};

const FOLDER: &str = "containers";
const PREFIX: &str = "kubematrix-";

pub struct Claim {
    note: Note,
    path: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Note {
    runtime: Runtime,
    /// The label whose value is `name` on the cluster's containers.
    label: String,
    name: String,
}

impl Claim {
    pub fn new(cache: &Path, runtime: Runtime, label: &str) -> Result<Self, Fault> {
        let note = Note { runtime, label: label.to_owned(), name: random_name(PREFIX) };
        let folder = cache.join(FOLDER);
        let path = folder.join(&note.name);
        let write = || {
            fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.as_file().lock()?;
            file.as_file_mut().write_all(&serde_json::to_vec(&note)?)?;
            file.persist(&path).map_err(|failed| failed.error)
        };
        Ok(Self { _lock: write().doing(format_args!("write {}", path.display()))?, note, path })
    }

    /// Names the cluster, its network, and the start of each container's name.
    pub fn name(&self) -> &str {
        &self.note.name
    }

    pub async fn containers(&self) -> Result<Vec<String>, Fault> {
        let filter = format!("label={}={}", self.note.label, self.note.name);
        self.note.runtime.lines(&["ps", "--all", "--filter", &filter, "--format", "{{.Names}}"]).await
    }

    /// Removes the cluster's containers, volumes and network. If that fails, the note stays for the next run.
    pub async fn release(self) -> Result<(), Fault> {
        let Note { runtime, name, .. } = &self.note;
        let remove = async |command: &[&str], names: Vec<String>| match names.is_empty() {
            true => Ok(()),
            false => runtime
                .run(&command.iter().copied().chain(names.iter().map(String::as_str)).collect::<Vec<_>>())
                .await
                .map(drop),
        };
        let containers = self.containers().await?;
        match runtime {
            Runtime::Docker => remove(&["rm", "--force", "--volumes"], containers).await?,
            Runtime::Podman => {
                remove(&["rm", "--force", "--volumes", "--time=0"], containers).await?;
                // Here kind makes a volume for each node, with the node's name as a label.
                let volumes = runtime.lines(&["volume", "ls", "--format", "{{.Name}} {{.Labels}}"]).await?;
                let ours =
                    volumes.iter().filter_map(|line| line.split_once(' ')).filter(|(_, labels)| labels.contains(name));
                remove(&["volume", "rm", "--force"], ours.map(|(volume, _)| volume.to_owned()).collect()).await?;
            }
        }
        let mut networks = runtime.lines(&["network", "ls", "--format", "{{.Name}}"]).await?;
        networks.retain(|network| network == name);
        remove(&["network", "rm"], networks).await?;
        fs::remove_file(&self.path).doing(format_args!("remove {}", self.path.display()))
    }
}

/// Removes the clusters of runs that were killed, and gives what could not be removed.
pub async fn sweep(cache: &Path) -> Vec<Fault> {
    let abandoned = |entry: fs::DirEntry| {
        let file = File::open(entry.path()).ok()?;
        let note: Note = serde_json::from_reader(&file).ok()?;
        let is_note = note.name.starts_with(PREFIX) && entry.file_name() == *note.name;
        (is_note && file.try_lock().is_ok() && entry.path().exists()).then(|| Claim {
            note,
            path: entry.path(),
            _lock: file,
        })
    };
    let claims: Vec<_> =
        fs::read_dir(cache.join(FOLDER)).into_iter().flatten().flatten().filter_map(abandoned).collect();
    futures::future::join_all(claims.into_iter().map(Claim::release))
        .await
        .into_iter()
        .filter_map(Result::err)
        .collect()
}
