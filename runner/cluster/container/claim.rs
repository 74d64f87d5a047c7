//! Containers outlive the runner, so each cluster is recorded in a file before it is made. The file is locked while its
//! run lives, and whatever an unlocked one names is removed by the next run. Nothing else is ever touched.

use std::path::Path;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::Runtime;
use crate::{
    host::{LockedFile, random_name},
    model::Fault,
};

const DIR: &str = "containers";
const PREFIX: &str = "kubematrix-";

pub struct Claim {
    record: ClaimRecord,
    file: LockedFile,
}

#[derive(Serialize, Deserialize)]
struct ClaimRecord {
    runtime: Runtime,
    /// The label whose value is `name` on the cluster's containers.
    label: String,
    name: String,
}

impl Claim {
    pub fn new(cache: &Path, runtime: Runtime, label: &str) -> Result<Self, Fault> {
        let record = ClaimRecord { runtime, label: label.to_owned(), name: random_name(PREFIX) };
        Ok(Self { file: LockedFile::create(&cache.join(DIR), &record.name, &record)?, record })
    }

    /// Names the cluster, its network, and the start of each container's name.
    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub async fn containers(&self) -> Result<Vec<String>, Fault> {
        let filter = format!("label={}={}", self.record.label, self.record.name);
        let ps = ["ps", "--all", "--filter", &filter, "--format", "{{.Names}}"];
        self.record.runtime.lines(&ps).await
    }

    /// Removes the cluster's containers, volumes and network. If that fails, the record stays for the next run.
    pub async fn release(&self) -> Result<(), Fault> {
        let ClaimRecord { runtime, name, .. } = &self.record;
        let remove = async |command: &[&str], names: Vec<String>| {
            let arguments: Vec<_> = command.iter().copied().chain(names.iter().map(String::as_str)).collect();
            if names.is_empty() { Ok(()) } else { runtime.run(&arguments).await.map(drop) }
        };
        let containers = self.containers().await?;
        match runtime {
            Runtime::Docker => remove(&["rm", "--force", "--volumes"], containers).await?,
            Runtime::Podman => {
                remove(&["rm", "--force", "--volumes", "--time=0"], containers).await?;
                // On Podman, kind makes a volume for each node, with the node's name as a label.
                let volumes = runtime.lines(&["volume", "ls", "--format", "{{.Name}} {{.Labels}}"]).await?;
                let volumes = volumes.iter().filter_map(|line| line.split_once(' '));
                let ours = volumes.filter(|(_, labels)| labels.contains(name));
                remove(&["volume", "rm", "--force"], ours.map(|(volume, _)| volume.to_owned()).collect()).await?;
            }
        }
        let mut networks = runtime.lines(&["network", "ls", "--format", "{{.Name}}"]).await?;
        networks.retain(|network| network == name);
        remove(&["network", "rm"], networks).await?;
        self.file.remove()
    }
}

/// Removes the clusters of runs that were killed, and returns a fault for each that could not be removed.
pub async fn sweep(cache: &Path) -> Vec<Fault> {
    let records = LockedFile::list(&cache.join(DIR), PREFIX);
    let mut claims: Vec<_> = records.into_iter().map(|(file, record)| Claim { record, file }).collect();
    claims.retain(|claim| claim.file.has_name(claim.name()) && claim.file.take_over());
    let outcomes = join_all(claims.iter().map(Claim::release)).await;
    outcomes.into_iter().filter_map(Result::err).collect()
}
