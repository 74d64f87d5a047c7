//! Goes into the fingerprint of whatever holds a secret, so that a reader of `results.json` cannot test guesses at that.

use std::{env, fs, io, sync::LazyLock};

use tempfile::NamedTempFile;

const VARIABLE: &str = "KUBEMATRIX_FINGERPRINT_KEY";

/// `None` if it cannot be kept. What needs it then gets no fingerprint.
pub fn fingerprint_key() -> Option<&'static str> {
    static KEY: LazyLock<Option<String>> =
        LazyLock::new(|| env::var(VARIABLE).ok().filter(|key| !key.is_empty()).or_else(|| stored().ok()));
    KEY.as_deref().filter(|key| !key.is_empty())
}

/// Not in the cache, which CI systems share with the pull requests of strangers.
fn stored() -> io::Result<String> {
    let dir = dirs::data_local_dir().ok_or(io::ErrorKind::NotFound)?.join("kubematrix");
    let path = dir.join("fingerprint.key");
    if !path.exists() {
        let mut random = [0; 32];
        getrandom::fill(&mut random)?;
        fs::create_dir_all(&dir)?;
        let file = NamedTempFile::new_in(&dir)?;
        fs::write(&file, hex::encode(random))?;
        // Another run may have been quicker.
        let _ = file.persist_noclobber(&path);
    }
    fs::read_to_string(path)
}
