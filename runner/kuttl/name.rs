//! What a file's name means to KUTTL.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Apply,
    Assert,
    Errors,
}

/// `[NUMBER-]NAME[-MORE][[.gotmpl].yaml]`, with no other dot.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct FileName {
    pub index: Option<u32>,
    pub role: Role,
    pub is_template: bool,
    /// The role that its author probably meant, where that is not the one that it has.
    pub meant: Option<&'static str>,
}

impl FileName {
    pub fn parse(name: &str) -> Option<Self> {
        let template = name.strip_suffix(".gotmpl.yaml");
        let stem = template.or(name.strip_suffix(".yaml")).unwrap_or(name).to_lowercase();
        let numbered = stem
            .split_once('-')
            .filter(|(number, _)| number.bytes().all(|byte| byte.is_ascii_digit()));
        let (index, rest) = match numbered {
            Some((number, rest)) => (Some(number.parse().ok()?), rest),
            None => (None, stem.as_str()),
        };
        let first = rest.split('-').next().filter(|first| !first.is_empty() && !rest.contains('.'))?;
        let role = match first {
            "assert" => Role::Assert,
            "errors" => Role::Errors,
            _ => Role::Apply,
        };
        let resembles = |word: &&str| {
            let is_slip = |part: &str| strsim::damerau_levenshtein(part, word) <= 1;
            first.split('_').next().is_some_and(is_slip) || rest.rsplit(['-', '_']).next() == Some(word)
        };
        let meant = ["assert", "errors"].into_iter().find(resembles).filter(|_| role == Role::Apply);
        Some(Self { index, role, is_template: template.is_some(), meant })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_kuttl_reads_them() {
        let read = |name| FileName::parse(name).map(|name| (name.index, name.role, name.meant));
        assert_eq!(read("007-ASSERT-more.yaml"), Some((Some(7), Role::Assert, None)));
        assert_eq!(read("1-errors"), Some((Some(1), Role::Errors, None)));
        assert_eq!(read("assert.gotmpl.yaml"), Some((None, Role::Assert, None)));
        assert_eq!(read("01.yaml"), Some((None, Role::Apply, None)));
        assert_eq!(read("00-error.yaml"), Some((Some(0), Role::Apply, Some("errors"))));
        assert_eq!(read("00-pod-assert.yaml"), Some((Some(0), Role::Apply, Some("assert"))));
        assert_eq!(read("00-assert_pod.yaml"), Some((Some(0), Role::Apply, Some("assert"))));
        for skipped in ["00-a.yml", "00-v1.2.yaml", "00-.yaml", "-a.yaml", "00-a.YAML", "00-a.sh"] {
            assert_eq!(read(skipped), None, "{skipped}");
        }
    }
}
