//! `$NAME` and `${NAME}`, as Go expands them for KUTTL.

use lazy_regex::{Captures, regex};

/// A variable that is not set becomes nothing, as does a `${` with no `}`. `$$` becomes `$`.
pub(super) fn expand_variables(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let variable = regex!(r"\$(?:\{([^}]*)\}|\{|([0-9*#$@!?-]|[A-Za-z0-9_]+))");
    let expand = |found: &Captures<'_>| match found.get(1).or(found.get(2)).map_or("", |name| name.as_str()) {
        "$" => "$".to_owned(),
        name => value_of(name).unwrap_or_default(),
    };
    variable.replace_all(text, expand).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn variables_are_replaced_and_other_dollars_stay() {
        let expand = |text| super::expand_variables(text, |name| (name == "A_1").then(|| "$x".to_owned()));
        assert_eq!(expand("$A_1-${A_1}b $A_1b $1a"), "$x-$xb  a");
        assert_eq!(expand("$$A_1 $ $(date) é$"), "$A_1 $ $(date) é$");
    }
}
