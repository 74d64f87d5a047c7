use std::str::FromStr;

use derive_more::Display;
use itertools::Itertools;

use super::{Problem, VersionSpec, from_text};

/// `FROM:TO`, or a longer chain.
#[derive(Debug, Clone, Display)]
#[display("{}", _0.iter().join(":"))]
pub struct UpgradePath(pub Vec<VersionSpec>);

impl FromStr for UpgradePath {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let stops: Vec<VersionSpec> = text.split(':').map(str::parse).collect::<Result<_, _>>()?;
        if stops.len() < 2 {
            return Err(Problem::new(format!("`{text}` is not an upgrade")).hint("write FROM:TO, such as 1.33:1.34"));
        }
        let goes_back = |pair: &&[VersionSpec]| pair[0].span().zip(pair[1].span()).is_some_and(|(a, b)| b.1 < a.0);
        match stops.windows(2).find(goes_back) {
            Some(pair) => Err(Problem::new(format!("{}:{} is a downgrade", pair[0], pair[1]))
                .hint("Kubernetes cannot be downgraded over the same data; put the older version first")),
            None => Ok(Self(stops)),
        }
    }
}

from_text!(UpgradePath, {"type": "string", "examples": ["1.33:1.34", "1.33.4:1.34.0:1.34.3"]});
