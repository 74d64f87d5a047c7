use std::{
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
};

use sha2::{Digest as _, Sha256};

use super::{Problem, from_text, to_text};

/// Stands for some values. No two builds of kubematrix give the same one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 16]);

/// Makes a [`Digest`] of values that come one by one.
pub struct Digester(Sha256);

impl Digest {
    pub fn of(value: impl Hash) -> Self {
        let mut digester = Digester::default();
        digester.add(value);
        digester.digest()
    }
}

impl Default for Digester {
    fn default() -> Self {
        Self(Sha256::new_with_prefix(concat!(env!("CARGO_PKG_VERSION"), "+", env!("KUBEMATRIX_BUILD"))))
    }
}

impl Digester {
    pub fn add(&mut self, value: impl Hash) {
        value.hash(self);
    }

    pub fn digest(&self) -> Digest {
        Digest(self.0.clone().finalize().first_chunk().copied().unwrap_or_default())
    }
}

impl Hasher for Digester {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        u128::from_le_bytes(self.digest().0) as u64
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Digest {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let bytes = hex::decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes
            .map(Self)
            .ok_or_else(|| Problem::new(format!("`{text}` is not 32 hexadecimal digits")))
    }
}

from_text!(Digest, {"type": "string"});
to_text!(Digest);
