//! What a file's name means to KUTTL.

use lazy_regex::regex_captures;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FileRole {
    Apply,
    Assert,
    Errors,
}

/// `[NUMBER-]NAME[-MORE][[.gotmpl].yaml]`, with no other dot.
pub(super) struct FileName {
    pub index: Option<u32>,
    pub role: FileRole,
    pub is_template: bool,
    /// The role that the file's author probably meant, if that differs from `role`.
    pub intended_role: Option<&'static str>,
}

impl FileName {
    pub fn parse(name: &str) -> Option<Self> {
        let template = name.strip_suffix(".gotmpl.yaml");
        let stem = template.or(name.strip_suffix(".yaml")).unwrap_or(name).to_lowercase();
        let (index, rest) = match regex_captures!(r"(?s)^([0-9]*)-(.*)$", &stem) {
            Some((_, number, rest)) => (Some(number.parse().ok()?), rest),
            None => (None, stem.as_str()),
        };
        let first = rest.split('-').next().filter(|first| !first.is_empty() && !rest.contains('.'))?;
        let role = match first {
            "assert" => FileRole::Assert,
            "errors" => FileRole::Errors,
            _ => FileRole::Apply,
        };
        let resembles = |word: &&str| {
            let is_typo = |part: &str| strsim::damerau_levenshtein(part, word) <= 1;
            first.split('_').next().is_some_and(is_typo) || rest.rsplit(['-', '_']).next() == Some(word)
        };
        let intended_role = ["assert", "errors"].into_iter().find(resembles).filter(|_| role == FileRole::Apply);
        Some(Self { index, role, is_template: template.is_some(), intended_role })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_kuttl_reads_them() {
        let read = |name| FileName::parse(name).map(|name| (name.index, name.role, name.intended_role));
        assert_eq!(read("007-ASSERT-more.yaml"), Some((Some(7), FileRole::Assert, None)));
        assert_eq!(read("1-errors"), Some((Some(1), FileRole::Errors, None)));
        assert_eq!(read("assert.gotmpl.yaml"), Some((None, FileRole::Assert, None)));
        assert_eq!(read("01.yaml"), Some((None, FileRole::Apply, None)));
        assert_eq!(read("00-error.yaml"), Some((Some(0), FileRole::Apply, Some("errors"))));
        assert_eq!(read("00-pod-assert.yaml"), Some((Some(0), FileRole::Apply, Some("assert"))));
        assert_eq!(read("00-assert_pod.yaml"), Some((Some(0), FileRole::Apply, Some("assert"))));
        for skipped in ["00-a.yml", "00-v1.2.yaml", "00-.yaml", "-a.yaml", "00-a.YAML", "00-a.sh"] {
            assert_eq!(read(skipped), None, "{skipped}");
        }
    }
}
