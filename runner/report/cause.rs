//! What matters in a refusal that the server has padded with Go's view of the value.

use itertools::Itertools;
use lazy_regex::{regex, regex_replace_all};

/// Each cause and then its field, with CEL's excerpt under it. `None` if `message` reads well as it is.
pub(super) fn plain_cause(message: &str) -> Option<String> {
    let short =
        regex_replace_all!(r#"(Invalid value): (?:[\w.\[\]*]+)?\{(?:[^"\n]|"(?:[^"\\]|\\.)*")*?\}:"#, message, "$1:");
    let compile_error = regex!(
        r"(?:([^\s,]+): Invalid value: (?:[^\n]*? )?compilation failed: )?ERROR: <input>:\d+:\d+: ([^\n]*)((?:\n \|[^\n]*\n \| \.*\^)?)"
    );
    let describe = |found: regex::Captures<'_>| {
        let field = found
            .get(1)
            .map(|field| format!(", in {}", field.as_str().trim_start_matches('[')))
            .unwrap_or_default();
        format!("{}{field}{}", &found[2], &found[3])
    };
    let causes = short.split_once(" is invalid: ")?.1;
    let errors = compile_error.captures_iter(causes).map(describe).collect_vec();
    let has_others = regex!(r": (Invalid value|Required value|Forbidden|Unsupported value|Duplicate value|Not found|Too long|Too many|Internal error)")
        .find_iter(causes)
        .count()
        > causes.matches("compilation failed").count();
    match errors.is_empty() || has_others {
        true => (short != message).then(|| causes.to_owned()),
        false => Some(errors.join("\n")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compilers_error_comes_first_and_no_other_cause_is_lost() {
        let rule = r#"spec.a[0].rule: Invalid value: api.Rule{Rule:"}: x", Reason:(*api.R)(nil)}: compilation failed: ERROR: <input>:1:5: undefined field 'b'"#;
        let rule = format!("{rule}\n | !has(self.b)\n | ....^");
        let plain = "undefined field 'b', in spec.a[0].rule\n | !has(self.b)\n | ....^";
        assert_eq!(plain_cause(&format!("got 422: A is invalid: {rule}")).unwrap(), plain);
        assert_eq!(plain_cause(&format!("A is invalid: [{rule}, {rule}]")).unwrap(), [plain; 2].join("\n"));
        let mixed = plain_cause(&format!("A is invalid: [{rule}, spec.c: Too long]")).unwrap();
        assert!(mixed.contains("spec.c: Too long") && !mixed.contains("api.Rule"), "{mixed}");
        assert_eq!(plain_cause("A is invalid: spec.c: Required value"), None);
    }
}
