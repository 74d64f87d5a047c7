//! Goes into the fingerprint of whatever holds a secret, so that a reader of `results.json` cannot test guesses at that.

use std::{env, fs, io, sync::LazyLock};

use regex::bytes::Regex;
use tempfile::NamedTempFile;

use super::random_name;

const VARIABLE: &str = "KUBEMATRIX_FINGERPRINT_KEY";

/// If it cannot be kept, it is new in each run, and what needs it is never reused.
pub fn fingerprint_key() -> &'static str {
    static KEY: LazyLock<String> = LazyLock::new(|| {
        let given = env::var(VARIABLE).ok().filter(|key| !key.is_empty());
        given
            .or_else(|| stored().ok().filter(|key| !key.is_empty()))
            .unwrap_or_else(|| random_name("") + &random_name(""))
    });
    &KEY
}

/// The key, if `text` is YAML or JSON that may have a Secret with data.
pub fn key_for_secrets_in(text: &[u8]) -> Option<&'static str> {
    static SECRET: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r#"kind["']? *: *["']?Secret(?-u:\b)"#));
    static DATA: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r#"(?-u:\b)(?:data|stringData)["']? *:"#));
    [&SECRET, &DATA]
        .iter()
        .all(|pattern| pattern.as_ref().is_ok_and(|pattern| pattern.is_match(text)))
        .then(fingerprint_key)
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
