//! The parts of Chainsaw's configuration that decide which tests there are, and which may run together.

use std::path::Path;

use regex::Regex;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    input::{Document, InputError, Manifest},
    model::Problem,
};

const DEFAULT_TEST_FILE: &str = "chainsaw-test";

#[derive(Default)]
pub(super) struct Config {
    pub discovery: Discovery,
    pub parallel: Option<usize>,
    /// Whether all tests use one namespace, which each run of `chainsaw` creates and deletes.
    pub shares_namespace: bool,
    include: TestPattern,
    exclude: TestPattern,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Discovery {
    test_file: Option<String>,
    pub full_name: bool,
    include_test_regex: String,
    exclude_test_regex: String,
}

#[derive(Default, Deserialize)]
struct Execution {
    parallel: Option<usize>,
}

#[derive(Deserialize)]
struct WithSpec<T> {
    spec: Option<T>,
}

/// The spec of v1alpha1, which has all keys side by side.
#[derive(Default, Deserialize)]
struct Flat {
    #[serde(flatten)]
    discovery: Discovery,
    parallel: Option<usize>,
    #[serde(default)]
    namespace: String,
}

/// The spec of later API versions.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Nested {
    discovery: Discovery,
    execution: Execution,
    namespace: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

/// As for `go test -run`: alternatives, each with an expression for every level of a name. Empty if it is not set.
#[derive(Default)]
struct TestPattern(Vec<Vec<Regex>>);

impl Config {
    pub fn read(path: &Path) -> Result<Self, Box<InputError>> {
        let manifests = Manifest::all_in(&Document::read(path)?)?;
        let Some(manifest) = manifests.iter().find(|one| one.header.kind() == "Configuration") else {
            return Err(InputError::about(path.display(), Problem::new("this is not a Configuration of Chainsaw")));
        };
        let (discovery, parallel, namespace) = match manifest.header.api_version().ends_with("/v1alpha1") {
            true => spec_of(manifest).map(|spec: Flat| (spec.discovery, spec.parallel, spec.namespace))?,
            false => {
                spec_of(manifest).map(|spec: Nested| (spec.discovery, spec.execution.parallel, spec.namespace.name))?
            }
        };
        let pattern = |text: &str| {
            let problem = Problem::new(format!("`{text}` is not a regular expression"));
            TestPattern::new(text).map_err(|_| InputError::about(&manifest.place, problem))
        };
        Ok(Self {
            include: pattern(&discovery.include_test_regex)?,
            exclude: pattern(&discovery.exclude_test_regex)?,
            discovery,
            parallel,
            shares_namespace: !namespace.is_empty(),
        })
    }

    /// The names that a directory's test file may have. The first that exists is taken.
    pub fn test_files(&self) -> Vec<String> {
        match self.discovery.test_file.as_deref().unwrap_or(DEFAULT_TEST_FILE) {
            name if name.contains('.') => vec![name.to_owned()],
            stem => vec![format!("{stem}.yaml"), format!("{stem}.yml")],
        }
    }

    /// `name` is as Chainsaw gives it to Go's test runner.
    pub fn selects(&self, name: &str) -> bool {
        let name = format!("chainsaw/{}", name.replace(' ', "_"));
        let levels: Vec<&str> = name.split('/').collect();
        let fits = |parts: &Vec<Regex>| parts.iter().zip(&levels).all(|(part, level)| part.is_match(level));
        let is_included = self.include.0.is_empty() || self.include.0.iter().any(fits);
        is_included && !self.exclude.0.iter().any(|parts| parts.len() <= levels.len() && fits(parts))
    }
}

impl TestPattern {
    /// `/` and `|` divide a pattern only outside brackets and parentheses.
    fn new(text: &str) -> Result<Self, regex::Error> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        let mut alternatives = Vec::new();
        let mut parts = Vec::new();
        let mut part = String::new();
        let mut depth = 0;
        let mut characters = text.chars().map(|c| if c == ' ' { '_' } else { c });
        while let Some(character) = characters.next() {
            depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
            match character {
                '/' | '|' if depth <= 0 => {
                    parts.push(Regex::new(&std::mem::take(&mut part))?);
                    alternatives.extend((character == '|').then(|| std::mem::take(&mut parts)));
                }
                '\\' => part.extend([character].into_iter().chain(characters.next())),
                _ => part.push(character),
            }
        }
        parts.push(Regex::new(&part)?);
        alternatives.push(parts);
        Ok(Self(alternatives))
    }
}

pub(super) fn spec_of<T: DeserializeOwned + Default>(manifest: &Manifest) -> Result<T, Box<InputError>> {
    let read = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&manifest.json));
    read.map(|object: WithSpec<T>| object.spec.unwrap_or_default()).map_err(|error| {
        let cause = error.inner().to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        InputError::about(&manifest.place, Problem::new(format!("`{}`: {cause}", error.path())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(include: &str, exclude: &str) -> Vec<&'static str> {
        let pattern = |text| TestPattern::new(text).unwrap();
        let config = Config { include: pattern(include), exclude: pattern(exclude), ..Config::default() };
        ["a", "ab", "dir/b[b]"].into_iter().filter(|name| config.selects(name)).collect()
    }

    #[test]
    fn patterns_are_matched_level_by_level() {
        assert_eq!(selected("chainsaw/^a", "chainsaw/b$"), ["a"]);
        assert_eq!(selected("chainsaw/(ab|dir)/b", ""), ["ab", "dir/b[b]"]);
        assert_eq!(selected("", r"chainsaw/.*/b\[|chainsaw/ab"), ["a"]);
        // Every name begins with Chainsaw's own.
        assert_eq!(selected("ab", ""), [""; 0]);
    }
}
