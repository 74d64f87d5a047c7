//! Whether one JSON value is contained in another, and where it is not.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Mismatch;
use crate::results::Difference;

/// How lists in a subset are compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lists {
    /// The same length, item by item.
    #[default]
    Ordered,
    /// The same length, in any order.
    Unordered,
    /// Each expected item is there, among any others.
    Contains,
}

#[derive(Debug, Clone, Copy)]
pub struct MatchRules {
    pub lists: Lists,
    /// Whether an expected `null` also matches a missing key.
    pub null_matches_missing: bool,
}

impl From<Lists> for MatchRules {
    fn from(lists: Lists) -> Self {
        Self { lists, null_matches_missing: true }
    }
}

pub fn check_subset(expected: &Value, actual: &Value, rules: impl Into<MatchRules>) -> Result<(), Mismatch> {
    let differences = differences(expected, actual, rules);
    let message = match &differences[..] {
        [] => return Ok(()),
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first} (and {} more)", rest.len()),
    };
    Err(Mismatch { message, differences, expressions: Vec::new() })
}

pub fn matches(expected: &Value, actual: &Value, rules: impl Into<MatchRules>) -> bool {
    differences(expected, actual, rules).is_empty()
}

/// Maps match as subsets. Types are strict, but 1 is 1.0.
fn differences(expected: &Value, actual: &Value, rules: impl Into<MatchRules>) -> Vec<Difference> {
    let mut found = Vec::new();
    compare("", expected, Some(actual), rules.into(), &mut found);
    found
}

fn compare(path: &str, expected: &Value, actual: Option<&Value>, rules: MatchRules, found: &mut Vec<Difference>) {
    let same = match (expected, actual) {
        (Value::Null, None) => rules.null_matches_missing,
        (Value::Object(wanted), Some(Value::Object(fields))) => {
            for (key, value) in wanted {
                compare(&child_path(path, key), value, fields.get(key), rules, found);
            }
            true
        }
        (Value::Array(wanted), Some(Value::Array(items))) => match rules.lists {
            Lists::Ordered | Lists::Unordered if wanted.len() != items.len() => false,
            Lists::Ordered => {
                for (index, (value, item)) in wanted.iter().zip(items).enumerate() {
                    compare(&format!("{path}[{index}]"), value, Some(item), rules, found);
                }
                true
            }
            Lists::Unordered | Lists::Contains => can_pair(wanted, items, rules),
        },
        (Value::Number(wanted), Some(Value::Number(number))) if wanted.is_f64() || number.is_f64() => {
            wanted.as_f64() == number.as_f64()
        }
        _ => Some(expected) == actual,
    };
    if !same {
        found.push(Difference::new(if path.is_empty() { "the body" } else { path }, expected, actual));
    }
}

fn child_path(path: &str, key: &str) -> String {
    if key.is_empty() || !key.chars().all(|c| c.is_alphanumeric() || c == '_') {
        format!("{path}[{}]", Value::from(key))
    } else if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

/// Whether each wanted item can have an item of its own. Taking the first fit could use up one that a stricter
/// expectation needs, so earlier choices are moved where they can be.
fn can_pair(wanted: &[Value], items: &[Value], rules: MatchRules) -> bool {
    fn place(index: usize, fits: &[Vec<usize>], holder: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        fits[index].iter().any(|&item| {
            let free = !std::mem::replace(&mut tried[item], true)
                && holder[item].is_none_or(|other| place(other, fits, holder, tried));
            if free {
                holder[item] = Some(index);
            }
            free
        })
    }
    let fitting = |value| (0..items.len()).filter(|&item| matches(value, &items[item], rules)).collect();
    let fits: Vec<Vec<usize>> = wanted.iter().map(fitting).collect();
    let mut holder = vec![None; items.len()];
    (0..wanted.len()).all(|index| place(index, &fits, &mut holder, &mut vec![false; items.len()]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn names_each_place_that_differs() {
        let expected = json!({"a": {"b": [1, "2"], "x/y": true}, "gone": null, "whole": 1.0});
        let actual = json!({"a": {"b": [1, 2]}, "whole": 1, "more": 0});
        let shown: Vec<_> = differences(&expected, &actual, Lists::Ordered).iter().map(ToString::to_string).collect();
        assert_eq!(shown, [r#"a.b[1] is 2, expected "2""#, r#"a["x/y"] is missing, expected true"#]);
    }

    #[test]
    fn list_modes_differ_in_order_and_length() {
        let verdicts = |expected: Value| {
            [Lists::Ordered, Lists::Unordered, Lists::Contains].map(|lists| matches(&expected, &json!([1, 2]), lists))
        };
        assert_eq!(verdicts(json!([1, 2])), [true, true, true]);
        assert_eq!(verdicts(json!([2, 1])), [false, true, true]);
        assert_eq!(verdicts(json!([2])), [false, false, true]);
        assert_eq!(verdicts(json!([2, 2])), [false, false, false]);
    }

    #[test]
    fn a_loose_item_does_not_take_the_match_of_a_strict_one() {
        let actual = json!([{"a": 1, "b": 1}, {"a": 1}]);
        assert!(matches(&json!([{"a": 1}, {"a": 1, "b": 1}]), &actual, Lists::Unordered));
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaves = [json!(true), json!(false), json!(0), json!(1), json!(2), json!("a"), json!("b")];
        prop::sample::select(leaves.to_vec()).prop_recursive(3, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map("[a-d]", inner, 0..4).prop_map(|map| map.into_iter().collect()),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn extra_keys_match_one_way_only(value in any_json()) {
            let (less, more) = (json!({"a": value}), json!({"a": value, "b": 1}));
            prop_assert!(matches(&less, &more, Lists::Ordered));
            prop_assert!(!matches(&more, &less, Lists::Contains));
        }

        #[test]
        fn order_never_matters_to_unordered(items in prop::collection::vec(any_json(), 0..6)) {
            let reversed: Value = items.iter().rev().cloned().collect();
            prop_assert!(matches(&items.into(), &reversed, Lists::Unordered));
        }

        #[test]
        fn each_mode_accepts_what_a_stricter_one_does(expected in any_json(), actual in any_json()) {
            let [ordered, unordered, contains] =
                [Lists::Ordered, Lists::Unordered, Lists::Contains].map(|lists| matches(&expected, &actual, lists));
            prop_assert!((!ordered || unordered) && (!unordered || contains));
        }
    }
}
