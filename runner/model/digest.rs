use std::{
    hash::{Hash, Hasher},
    str::FromStr,
};

use derive_more::Display;
use hex::FromHex;
use sha2::{Digest as _, Sha256};

use super::{Problem, from_text, to_text};

/// A hash of some values, salted with the build: no two builds of kubematrix give the same digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{}", hex::encode(_0))]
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

impl FromStr for Digest {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let invalid = |_| Problem::new(format!("`{text}` is not 32 hexadecimal digits"));
        FromHex::from_hex(text).map(Self).map_err(invalid)
    }
}

from_text!(Digest, {"type": "string"});
to_text!(Digest);
