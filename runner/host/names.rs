use std::net::{Ipv4Addr, TcpListener};

use crate::model::{Fault, FaultContext};

/// The start of the namespace names that the runner generates.
pub const NAMESPACE_PREFIX: &str = "km-";
/// No digits or vowels, so that a pattern such as `404` never matches a name by chance.
const LETTERS: [u8; 20] = *b"bcdfghjklmnpqrstvwxz";
const LENGTH: usize = 10;

pub fn random_name(prefix: &str) -> String {
    let letters = std::iter::repeat_with(|| fastrand::choice(LETTERS)).flatten().map(char::from);
    prefix.chars().chain(letters.take(LENGTH)).collect()
}

/// One that nobody can guess.
pub fn random_token() -> Result<String, Fault> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).doing("get random numbers").map(|()| hex::encode(secret))
}

pub fn is_random_name(prefix: &str, name: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|rest| rest.len() == LENGTH && rest.bytes().all(|byte| LETTERS.contains(&byte)))
}

/// Whether `name` contains a namespace name that the runner generated.
pub fn has_random_part(name: &str) -> bool {
    let part = |(at, _)| name.get(at..at + NAMESPACE_PREFIX.len() + LENGTH);
    let mut parts = name.match_indices(NAMESPACE_PREFIX).filter_map(part);
    parts.any(|part| is_random_name(NAMESPACE_PREFIX, part))
}

/// A user's name for something, made safe to name a file by.
pub fn file_name_for(name: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || c == '_' { c } else { '-' };
    name.chars().take(60).map(safe).collect()
}

/// A port below the kernel's ephemeral range, so that no outgoing connection takes it during a restart.
pub fn free_port() -> Result<u16, Fault> {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(12_000..30_000)).take(200);
    let free = candidates.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
    free.ok_or_else(|| Fault::unavailable("cannot find a free port on 127.0.0.1"))
}
