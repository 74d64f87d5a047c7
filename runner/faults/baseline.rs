//! What clean runs of a test agree on, and how a run with a fault differs from that.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{EndState, ObjectName, Traffic, Trigger, end_state::Fields};
use crate::{
    matching::Ignore,
    model::{Injection, WriteVerb},
    secrets,
};

const LONGEST_VALUE: usize = 80;

/// One run of a test that passed.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    pub traffic: Traffic,
    pub state: EndState,
}

#[derive(Clone)]
pub struct Baseline {
    /// Where the first two differ, nothing is compared. A run may end as any of them.
    clean: Vec<Observation>,
    /// A run with no fault, in which each write was answered late.
    pub slow: Option<Observation>,
    ignored: Vec<Ignore>,
}

/// How a run with a fault ended.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    AsIfClean,
    /// It differs from clean runs only as the slow one does, so that the fault may not be the cause.
    AsIfSlow(Vec<String>),
    /// What the slow run shares comes last.
    Harmed(Vec<String>),
}

impl Baseline {
    pub fn of(clean: [Observation; 2], ignored: &[Ignore]) -> Self {
        Self { clean: clean.into(), slow: None, ignored: ignored.to_vec() }
    }

    /// Adds a clean run that was watched for longer, since a controller may do more after a pause.
    pub fn add(&mut self, clean: Observation) {
        self.clean.push(clean);
    }

    pub fn trigger(&self, fault: &Injection) -> Trigger {
        let none = Traffic::default();
        Trigger::of(fault, [0, 1].map(|index| self.clean.get(index).map_or(&none, |run| &run.traffic)))
    }

    pub fn judge(&self, faulty: &Observation) -> Outcome {
        let mut with_slow = self.clone();
        with_slow.clean.extend(self.slow.clone());
        let shared = self.slow.as_ref().map(|slow| self.differences(slow)).unwrap_or_default();
        let mut all = self.differences(faulty);
        all.sort_by_key(|difference| shared.contains(difference));
        match all.first() {
            None => Outcome::AsIfClean,
            Some(first) if shared.contains(first) || with_slow.differences(faulty).is_empty() => Outcome::AsIfSlow(all),
            Some(_) => Outcome::Harmed(all),
        }
    }

    /// A sentence for each difference from the most similar clean run.
    pub fn differences(&self, faulty: &Observation) -> Vec<String> {
        [self.state_differences(&faulty.state), self.count_differences(&faulty.traffic)].concat()
    }

    pub fn state_differences(&self, state: &EndState) -> Vec<String> {
        let [first, second, later @ ..] = &self.clean[..] else { return Vec::new() };
        let pair = [&first.state, &second.state];
        let all = [first].into_iter().chain(later).map(|clean| self.compare(state, &clean.state, pair));
        all.min_by_key(Vec::len).unwrap_or_default()
    }

    fn compare(&self, state: &EndState, clean: &EndState, pair: [&EndState; 2]) -> Vec<String> {
        let is_in_one = |name: &ObjectName| pair.iter().filter(|state| state.0.contains_key(name)).count() == 1;
        let pooled: BTreeSet<ObjectName> = pair
            .iter()
            .flat_map(|state| state.0.keys())
            .filter(|name| is_in_one(name))
            .map(ObjectName::pooled)
            .collect();
        let key = |name: &ObjectName| match pooled.contains(&name.pooled())
            && !pair.iter().all(|state| state.0.contains_key(name))
        {
            true => name.pooled(),
            false => name.clone(),
        };
        let [now, clean, first, second] = [state, clean, pair[0], pair[1]].map(|state| {
            let objects = state.0.iter().flat_map(|(name, alike)| alike.iter().map(|fields| (key(name), fields)));
            objects.into_group_map()
        });
        let (mut objects, mut differences) = (Vec::new(), Vec::new());
        for name in now.keys().chain(clean.keys()).sorted().dedup().filter(|name| !self.is_ignored(name, "*")) {
            match [&now, &clean, &first, &second].map(|state| state.get(name).map_or(&[][..], Vec::as_slice)) {
                [_, _, first, second] if first.len() != second.len() => {}
                [[now], [clean], first, second] => {
                    let pair = [first, second].map(|alike| alike.first().copied());
                    differences.extend(self.field_differences(name, [now, clean], pair));
                }
                [[], [_], ..] => objects.push(format!("{name} is missing")),
                [[_], [], ..] => objects.push(format!("{name} exists, and does not after a clean run")),
                [now, clean, ..] if now.len() != clean.len() => {
                    objects.push(format!("there are {} of {name}, and {} after a clean run", now.len(), clean.len()));
                }
                [now, clean, first, second] => {
                    let values = |alike: &[&Fields], path: &String| {
                        alike.iter().map(|fields| fields.get(path).cloned()).sorted().collect_vec()
                    };
                    let paths = now.iter().chain(clean).flat_map(|fields| fields.keys()).sorted().dedup();
                    let is_stable = |path: &&String| {
                        values(first, path) == values(second, path)
                            && first.iter().any(|fields| fields.contains_key(*path))
                    };
                    let differing = paths
                        .filter(is_stable)
                        .filter(|path| values(now, path) != values(clean, path) && !self.is_ignored(name, path));
                    differences
                        .extend(differing.map(|path| format!("in some of {name}, {path} is not as after a clean run")));
                }
            }
        }
        [objects, differences].concat()
    }

    fn field_differences(
        &self,
        name: &ObjectName,
        [now, clean]: [&Fields; 2],
        pair: [Option<&Fields>; 2],
    ) -> Vec<String> {
        let values = |path: &String| pair.map(|fields| fields?.get(path));
        // A key that is itself random makes every key beside it uncertain.
        let paths = || pair.into_iter().flatten().flat_map(Fields::keys);
        let loose = paths().filter(|path| values(path).contains(&None)).map(|path| parent(path)).collect_vec();
        let differs = |path: &&String| match values(path) {
            [Some(a), Some(b)] if a != b => !now.contains_key(*path),
            [Some(_), Some(_)] => now.get(*path) != clean.get(*path),
            [None, None] => now.get(*path) != clean.get(*path) && !loose.contains(&parent(path)),
            _ => false,
        };
        let describe = |path: &String| {
            let is_secret = name.class == "Secret" && secrets::is_data_field(path);
            let [now, clean] = [now, clean].map(|fields| match fields.get(path) {
                None => "missing".to_owned(),
                Some(_) if is_secret => secrets::HIDDEN.to_owned(),
                Some(_) if values(path)[0] != values(path)[1] => "set".to_owned(),
                Some(value) => shortened(value),
            });
            format!("in {name}, {path} is {now}, and {clean} after a clean run")
        };
        let all = now.keys().chain(clean.keys()).sorted().dedup();
        let tell = |path: &String| match [now, clean].map(|fields| absent_part(fields, path)) {
            [Some(part), _] => format!("in {name}, {part} is missing"),
            [_, Some(part)] => format!("in {name}, {part} is set, and is not after a clean run"),
            _ => describe(path),
        };
        all.filter(differs)
            .filter(|path| !self.is_ignored(name, path))
            .map(tell)
            .dedup()
            .collect()
    }

    fn count_differences(&self, traffic: &Traffic) -> Vec<String> {
        let names = |run: &Observation| {
            BTreeSet::from_iter(run.traffic.creations_and_deletions().map(|(_, name)| name.clone()))
        };
        let [first, second] = [0, 1].map(|index| self.clean.get(index).map(names).unwrap_or_default());
        let pooled: BTreeSet<ObjectName> = first.symmetric_difference(&second).map(ObjectName::pooled).collect();
        let counts = |traffic: &Traffic| {
            let is_pooled =
                |name: &ObjectName| pooled.contains(&name.pooled()) && !(first.contains(name) && second.contains(name));
            let all = traffic
                .creations_and_deletions()
                .map(|(verb, name)| (if is_pooled(name) { name.pooled() } else { name.clone() }, verb));
            BTreeMap::from_iter(all.counts())
        };
        let clean = self.clean.iter().map(|run| counts(&run.traffic)).collect_vec();
        let excess = |(key, count): ((ObjectName, WriteVerb), usize)| {
            let most = clean.iter().filter_map(|counts| counts.get(&key).copied()).max().unwrap_or(0);
            (count > most && !self.is_ignored(&key.0, "*"))
                .then(|| format!("it {}d {} {}, and {} in a clean run", key.1, key.0, times(count), times(most)))
        };
        counts(traffic).into_iter().filter_map(excess).collect()
    }

    fn is_ignored(&self, name: &ObjectName, path: &str) -> bool {
        self.ignored.iter().any(|rule| rule.covers(&name.class, path))
    }
}

/// The top-level field or list item around `path` of which `fields` has nothing, so that it is told once.
fn absent_part<'a>(fields: &Fields, path: &'a str) -> Option<&'a str> {
    let top = path.find(['.', '[']).filter(|end| path.split_at(*end).1.starts_with('.'));
    let ends = top.into_iter().chain(path.match_indices("].").map(|(index, _)| index + 1));
    ends.map(|end| path.split_at(end).0)
        .find(|part| !fields.keys().any(|other| other.starts_with(&format!("{part}."))))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('[').or(path.rsplit_once('.')).map_or("", |(parent, _)| parent)
}

fn shortened(value: &str) -> String {
    let value = secrets::redact(value);
    let end = value.floor_char_boundary(LONGEST_VALUE);
    format!("{:?}{}", &value[..end], if end < value.len() { "…" } else { "" })
}

fn times(count: usize) -> String {
    ["never", "once", "twice"]
        .get(count)
        .map_or_else(|| format!("{count} times"), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each object is `KIND NAME` with its other fields.
    fn state(objects: &[(&str, Value)]) -> Observation {
        let mut run = Observation::default();
        for (what, fields) in objects {
            let (kind, name) = what.split_once(' ').unwrap();
            let mut object = json!({"metadata": {"name": name, "namespace": crate::host::random_name("km-"), "uid": fastrand::u64(..)}});
            json_patch::merge(&mut object, fields);
            run.state.add(kind, object);
        }
        run
    }

    fn differences(clean: [Observation; 2], faulty: Observation) -> String {
        Baseline::of(clean, &["Widget:status.retries".parse().unwrap()])
            .differences(&faulty)
            .join("; ")
    }

    #[test]
    fn a_field_counts_unless_it_varies_between_clean_runs_or_by_nature() {
        let widget = |size: &str, token: Option<u8>, order: [&str; 2], retries: u8| {
            let status = json!({"conditions": order.map(|name| json!({"type": name})), "retries": retries, "observedGeneration": retries});
            state(&[(
                "Widget a",
                json!({"apiVersion": "a.dev/v1", "spec": {"size": size, "token": token}, "status": status}),
            )])
        };
        let clean = || [1, 2].map(|token| widget("15Gi", Some(token), ["A", "B"], 0));
        assert_eq!(differences(clean(), widget("15Gi", Some(3), ["B", "A"], 1)), "");
        let expected = r#"in Widget/a, spec.size is "10Gi", and "15Gi" after a clean run; in Widget/a, spec.token is missing, and set after a clean run"#;
        assert_eq!(differences(clean(), widget("10Gi", None, ["A", "B"], 0)), expected);
    }

    #[test]
    fn what_slow_answers_alone_do_is_neither_a_pass_nor_the_faults_harm() {
        let run = |status: Value, others: &[&str]| {
            let widget = ("Widget a", json!({"apiVersion": "a.dev/v1", "status": status}));
            state(&others.iter().map(|name| (*name, json!({}))).chain([widget]).collect_vec())
        };
        let ready = || json!({"conditions": [{"type": "Ready", "status": "True"}], "size": 3});
        let mut baseline = Baseline::of([0, 1].map(|_| run(ready(), &["Zone z"])), &[]);
        let [no_status, no_zone] = ["in Widget/a, status is missing", "Zone/z is missing"].map(String::from);
        let both = run(Value::Null, &[]);
        assert_eq!(baseline.judge(&both), Outcome::Harmed(vec![no_zone.clone(), no_status.clone()]));
        assert_eq!(
            baseline.differences(&run(json!({"size": 3}), &["Zone z"])),
            ["in Widget/a, status.conditions[Ready] is missing"]
        );
        baseline.slow = Some(run(ready(), &[]));
        assert_eq!(baseline.judge(&both), Outcome::Harmed(vec![no_status, no_zone.clone()]));
        assert_eq!(baseline.judge(&run(ready(), &[])), Outcome::AsIfSlow(vec![no_zone.clone()]));
        assert_eq!(baseline.judge(&run(ready(), &["Zone z"])), Outcome::AsIfClean);
        baseline.slow = Some(both);
        assert_eq!(baseline.judge(&run(ready(), &[])), Outcome::AsIfSlow(vec![no_zone]));
    }

    #[test]
    fn a_missing_item_is_told_by_its_whole_name() {
        let hooks = |hooks: Value| state(&[("Hooks a", json!({"webhooks": hooks}))]);
        let clean = [0, 1].map(|_| hooks(json!([{"name": "w.kb.io", "timeoutSeconds": 3}])));
        assert_eq!(differences(clean, hooks(json!([]))), "in Hooks/a, webhooks[w.kb.io] is missing");
    }

    #[test]
    fn objects_with_random_names_are_counted_and_a_secrets_data_is_not_shown() {
        let pods = |names: &[&str]| state(&names.iter().map(|name| (*name, json!({}))).collect_vec());
        let clean = || [pods(&["Pod a", "Pod x1"]), pods(&["Pod a", "Pod x2"])];
        assert_eq!(differences(clean(), pods(&["Pod a", "Pod x3"])), "");
        let expected = "there are 2 of Pod/*, and 1 after a clean run; Pod/a is missing";
        assert_eq!(differences(clean(), pods(&["Pod x3", "Pod x4"])), expected);
        let secret = |word: &str| state(&[("Secret a", json!({"data": {"k": word}}))]);
        assert_eq!(
            differences([secret("x"), secret("x")], secret("y")),
            "in Secret/a, data.k is [hidden], and [hidden] after a clean run"
        );
    }

    #[test]
    fn more_creations_or_deletions_count_but_not_those_that_an_old_view_forces() {
        let run = |writes: &[&str]| Observation { traffic: Traffic::of(writes), ..Observation::default() };
        let clean = || [0, 1].map(|_| run(&["create a 1", "delete a 1", "create a 2"]));
        assert_eq!(differences(clean(), run(&["create a 1"])), "");
        assert_eq!(
            differences(clean(), run(&["create a 1", "delete a 1", "create a 2", "stale", "create b 3", "delete b 3"])),
            ""
        );
        let harmed = run(&["create a 1", "delete a 1", "create a 2", "stale", "delete a 2", "create a 3"]);
        assert_eq!(differences(clean(), harmed), "it deleted pods/a twice, and once in a clean run");
    }
}
