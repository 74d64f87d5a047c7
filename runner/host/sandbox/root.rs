//! A root directory in memory that shows the machine's files, with a Pod's mounts over them.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use nix::{
    mount::{MsFlags, mount},
    sys::statvfs::statvfs,
};

use super::Mount;

const NONE: Option<&str> = None;

pub(super) struct Root {
    /// With the machine's links resolved, such as that from /var/run to /run.
    mounts: BTreeMap<PathBuf, Mount>,
    /// The paths that the command names. The program itself may be among them, so a volume shows the
    /// directories that lead to them. Those are read-only, since a program may clear its volume.
    needed: Vec<PathBuf>,
}

impl Root {
    pub fn new(mounts: BTreeMap<PathBuf, Mount>, needed: &[PathBuf]) -> Self {
        let existing = needed
            .iter()
            .filter(|path| path.is_absolute())
            .filter_map(|path| path.canonicalize().ok());
        Self {
            mounts: mounts.into_iter().map(|(path, what)| (resolved(&path), what)).collect(),
            needed: existing.collect(),
        }
    }

    pub fn build(&self, root: &Path) -> io::Result<()> {
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
        mount(Some("tmpfs"), root, Some("tmpfs"), MsFlags::empty(), NONE)?;
        // The directories that are bound into the root may hold the root itself.
        mount(NONE, root, NONE, MsFlags::MS_UNBINDABLE, NONE)?;
        self.mirror(Path::new("/"), root, false)?;
        for (path, what) in &self.mounts {
            let target = root.join(path.strip_prefix("/").unwrap_or(path));
            match what {
                Mount::Dir => fs::create_dir_all(target)?,
                Mount::File(content) => {
                    fs::create_dir_all(target.parent().unwrap_or(root))?;
                    // Never through a link, or into a file of the machine's.
                    io::Write::write_all(&mut fs::File::create_new(target)?, content)?;
                }
            }
        }
        Ok(())
    }

    /// Fills `copy` with the entries of `dir`. A directory with a mount below it is copied in turn, and not bound.
    fn mirror(&self, dir: &Path, copy: &Path, is_in_volume: bool) -> io::Result<()> {
        let is_in_volume = is_in_volume || self.mounts.contains_key(dir);
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let (source, target) = (entry.path(), copy.join(entry.file_name()));
            let Ok(kind) = entry.file_type() else { continue };
            let is_hidden = is_in_volume && !self.needed.iter().any(|path| path.starts_with(&source));
            let has_mount = self.mounts.keys().any(|path| path.starts_with(&source));
            if is_hidden || matches!(self.mounts.get(&source), Some(Mount::File(_))) {
                continue;
            }
            let placed = match (kind.is_dir(), has_mount) {
                (true, true) => fs::create_dir(&target).and_then(|()| self.mirror(&source, &target, is_in_volume)),
                (false, true) => Ok(()),
                (true, false) => fs::create_dir(&target).and_then(|()| bind(&source, &target, is_in_volume)),
                (false, false) if kind.is_symlink() => fs::read_link(&source).and_then(|to| symlink(to, &target)),
                (false, false) => fs::write(&target, "").and_then(|()| bind(&source, &target, is_in_volume)),
            };
            // Other programs remove their files meanwhile, and other users' are of no use to the command.
            match placed {
                Err(cause) if !matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                    return Err(io::Error::other(format!("{}: {cause}", source.display())));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn bind(source: &Path, target: &Path, is_read_only: bool) -> io::Result<()> {
    mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
    if is_read_only {
        // A user namespace may not drop these flags, which have the same bits in both calls.
        let locked = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        let kept = MsFlags::from_bits_truncate(statvfs(target)?.flags().bits()) & locked;
        mount(NONE, target, NONE, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept, NONE)?;
    }
    Ok(())
}

/// Resolves the links among the directories of `path` that exist.
fn resolved(path: &Path) -> PathBuf {
    let resolve =
        |dir: &Path| Some(dir.canonicalize().ok().filter(|real| real.is_dir())?.join(path.strip_prefix(dir).ok()?));
    path.ancestors()
        .find_map(resolve)
        .map_or_else(|| path.to_owned(), |real| real.components().collect())
}
