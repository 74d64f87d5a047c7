//! `--from-last-tag`: finds the tag of an input's last release.

use std::path::Path;

use lazy_regex::regex_captures;

use super::previous::{FETCH_ALL, GIT_LIMIT, git};
use crate::{
    host::run_tool,
    input::{Abort, CHART_FILE, ChartFile, Document, InputError},
    model::{FaultKind, Problem},
};

/// What tags put around a chart's name, or in its place, to tell the chart's releases from the application's.
const CHART_WORDS: [&str; 3] = ["helm-chart", "chart", "helm"];

/// A tag that ends in a version. The order is that of releases, with every pre-release before all others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Tag<'a> {
    is_final: bool,
    numbers: [u64; 3],
    /// Of a pre-release, its words and numbers.
    identifiers: Vec<Result<u64, &'a str>>,
    /// What comes before the version, without the separator.
    prefix: &'a str,
    version: &'a str,
    name: &'a str,
}

/// `None` if the input has had no release. Only the tags in the history of HEAD count.
pub(super) async fn last_tag(path: &Path) -> Result<Option<String>, Abort> {
    let real = path.canonicalize().map_err(|cause| InputError::unreadable(path, &cause))?;
    let dir = if real.is_dir() { &real } else { real.parent().unwrap_or(&real) };
    let refuse = |problem| Abort::from(InputError::about(path.display(), problem));
    let ask = async |arguments: &[&str]| {
        run_tool(git(dir).env("GIT_OPTIONAL_LOCKS", "0").args(arguments), GIT_LIMIT)
            .await
            .map_err(|fault| match fault.kind {
                FaultKind::Exited => {
                    refuse(Problem::new(fault.message).hint("--from-last-tag needs a git repository with a commit"))
                }
                _ => Abort::Fault(fault),
            })
    };
    // A tag on HEAD is the release under test, unless the input has been changed since.
    let edited = ask(&["status", "--porcelain", "--untracked-files=no", "--", &real.to_string_lossy()]).await?;
    let added = ask(&["ls-files", "--others", "--exclude-standard", "--", "templates", "crds"]).await?;
    let before_head: &[&str] = if edited.is_empty() && added.is_empty() { &["--no-contains=HEAD"] } else { &[] };
    let listed = ask(&[&["tag", "--no-column", "--merged=HEAD"], before_head].concat()).await?;
    let tags: Vec<Tag<'_>> = listed.lines().filter_map(Tag::parse).collect();

    let inner = ask(&["rev-parse", "--show-prefix"]).await?;
    let inner = inner.trim_end_matches(['\n', '/']);
    let chart_name = ChartFile::of(&real).name;
    let own = newest(&tags, |prefix| {
        is_named_for(prefix, &[&chart_name, inner, inner.rsplit('/').next().unwrap_or_default()])
    });
    // In a repository of several charts, such a tag is only one's.
    let mut unnamed = newest(&tags, |prefix| CHART_WORDS.contains(&prefix));
    if let Some(tag) = unnamed {
        let text = ask(&["show", &format!("refs/tags/{}:./{CHART_FILE}", tag.name)])
            .await
            .unwrap_or_default();
        let then: Option<ChartFile> = Document::new(tag.name, &text).parse().unwrap_or_default();
        unnamed = unnamed
            .filter(|_| then.is_some_and(|file| own.is_none() || file.version.trim_start_matches('v') == tag.version));
    }
    let found = own.max(unnamed).or_else(|| newest(&tags, str::is_empty));
    if found.is_none() && ask(&["rev-parse", "--is-shallow-repository"]).await?.trim() == "true" {
        let problem = Problem::new("this is a shallow clone, and it has no tag of an earlier release");
        return Err(refuse(problem.hint(format!("run `git fetch --unshallow --tags`; {FETCH_ALL}"))));
    }
    Ok(found.map(|tag| tag.name.to_owned()))
}

impl<'a> Tag<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (_, prefix, version, major, minor, patch, suffix) =
            regex_captures!(r"^(?:(.*?)[-_/@])??v?((\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?)$", name)?;
        let numbers = [major.parse().ok()?, minor.parse().ok()?, patch.parse().ok()?];
        let identifiers = suffix.split('.').map(|part| part.parse().map_err(|_| part)).collect();
        Some(Self { is_final: suffix.is_empty(), numbers, identifiers, prefix, version, name })
    }
}

fn newest<'t, 'a>(tags: &'t [Tag<'a>], has_prefix: impl Fn(&str) -> bool) -> Option<&'t Tag<'a>> {
    tags.iter().filter(|tag| has_prefix(tag.prefix)).max()
}

fn is_named_for(prefix: &str, names: &[&str]) -> bool {
    let is_joined = |first: &str, second: &str| ["-", "/"].iter().any(|mark| prefix == [first, mark, second].concat());
    let mut names = names.iter().filter(|name| !name.is_empty());
    names.any(|name| prefix == *name || CHART_WORDS.iter().any(|word| is_joined(name, word) || is_joined(word, name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last(tags: &str, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
        newest(&Vec::from_iter(tags.split(' ').filter_map(Tag::parse)), is_wanted).map(|tag| tag.name)
    }

    #[test]
    fn a_chart_has_the_highest_of_the_tags_with_its_whole_name() {
        let table = [
            ("app-1.9.0 app-1.10.0 app-operator-9.0.0 app-2-3.0.0 my-app-4.0.0 v5.0.0 app-latest", Some("app-1.10.0")),
            ("app-1.0.0 app-2.0.0-rc.1", Some("app-1.0.0")),
            ("app-2.0.0-rc.9 app-2.0.0-rc.10", Some("app-2.0.0-rc.10")),
            ("app/v1.0.0 app_v1.1.0 app@1.2.0+b", Some("app@1.2.0+b")),
            ("app-helm-chart-1.0.0 helm-app-0.9.0", Some("app-helm-chart-1.0.0")),
            ("charts/app/1.0.0", Some("charts/app/1.0.0")),
            ("v1.0.0 other-1.0.0", None),
        ];
        for (tags, expected) in table {
            assert_eq!(last(tags, |prefix| is_named_for(prefix, &["app", "charts/app", ""])), expected, "{tags}");
        }
        assert_eq!(last("v1.2.0 1.10.0 v2.0.0-1.0.0 app-3.0.0", str::is_empty), Some("1.10.0"));
    }
}
