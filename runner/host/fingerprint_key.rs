//! A salt for the fingerprint of any input with a secret, so that a reader of `results.json` cannot test guesses at it.

use std::{env, fs, io, sync::LazyLock};

use lazy_regex::bytes_regex;
use tempfile::NamedTempFile;

use super::random_name;

const VARIABLE: &str = "KUBEMATRIX_FINGERPRINT_KEY";

/// If the key cannot be stored, each run has a new one, and results that depend on it are never reused.
pub fn fingerprint_key() -> &'static str {
    static KEY: LazyLock<String> = LazyLock::new(|| {
        let given = env::var(VARIABLE).ok().filter(|key| !key.is_empty());
        let key = given.or_else(|| stored_key().ok().filter(|key| !key.is_empty()));
        key.unwrap_or_else(|| random_name("") + &random_name(""))
    });
    &KEY
}

/// The key, if `text` is YAML or JSON that may have a Secret with data.
pub fn key_for_secrets_in(text: &[u8]) -> Option<&'static str> {
    let has_secret = bytes_regex!(r#"kind["']? *: *["']?Secret(?-u:\b)"#).is_match(text);
    (has_secret && bytes_regex!(r#"(?-u:\b)(?:data|stringData)["']? *:"#).is_match(text)).then(fingerprint_key)
}

/// The key is not kept in the cache directory, which CI systems share with the pull requests of strangers.
fn stored_key() -> io::Result<String> {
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
