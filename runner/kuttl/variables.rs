//! `$NAME` and `${NAME}`, as Go expands them for KUTTL.

/// A variable that is not set becomes nothing, and `$$` becomes `$`.
pub(super) fn expand_variables(mut rest: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let word = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
        let is_special = after.starts_with(|c: char| c.is_ascii_digit() || "*#$@!?-".contains(c));
        let name;
        (name, rest) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or(("", braced)),
            None if is_special => after.split_at(1),
            None if word == 0 => ("$", after),
            None => after.split_at(word),
        };
        expanded += &if name == "$" { name.to_owned() } else { value_of(name).unwrap_or_default() };
    }
    expanded + rest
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
