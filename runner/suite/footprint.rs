//! What a suite writes outside its own namespaces, to tell which suites can share a cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    expression::{Template, Text},
    input::Manifest,
    steps::{Action, ObjectStep, Step, Verb},
};

/// Kinds that are namespaced, so that one with no namespace goes into its session's own.
const NAMESPACED: [&str; 17] = [
    "ConfigMap",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Ingress",
    "Job",
    "Lease",
    "LimitRange",
    "PersistentVolumeClaim",
    "Pod",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "StatefulSet",
];

/// Kinds that change the answers to requests which do not name them.
const INTERCEPTORS: [&str; 7] = [
    "APIService",
    "LimitRange",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "ResourceQuota",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

/// An object of more values is not worth a second copy in memory, to see if another suite has the same.
const LARGEST_COMPARED: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Footprint {
    setup: BTreeMap<ObjectKey, Write>,
    /// Whether the setup runs a command, a process or a raw request, whose writes are not known.
    is_opaque: bool,
    tests: BTreeSet<ObjectKey>,
    mentions: Mentions,
}

/// What any step of a suite reads or writes, and so might find in another suite's setup.
#[derive(Clone, Default)]
struct Mentions {
    groups: BTreeSet<String>,
    /// Of objects and of their namespaces.
    names: BTreeSet<String>,
    /// Whether a command may use anything at all.
    anything: bool,
}

/// As written, with any expressions unevaluated.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    kind: String,
    namespace: Option<String>,
    name: String,
}

#[derive(Clone, PartialEq)]
enum Write {
    /// Just the object of this digest is written, by this verb. The same in two suites is done once.
    Exactly(&'static str, [u8; 32]),
    Otherwise,
}

impl Footprint {
    pub(super) fn add_setup(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.mentions.add(step));
        for step in steps {
            self.is_opaque |= match &step.action {
                Action::Run(_) | Action::Start(_) => true,
                Action::Install(install) => install.manifests().is_none(),
                Action::Request(request) => !request.method.is_safe(),
                _ => false,
            };
            for (key, write) in writes(step) {
                self.setup.entry(key).and_modify(|first| *first = Write::Otherwise).or_insert(write);
            }
        }
    }

    pub(super) fn add_test(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.mentions.add(step));
        self.tests.extend(steps.iter().flat_map(writes).map(|(key, _)| key));
    }

    /// A suite that names its namespaces may write anything there.
    pub(super) fn add_fixed_namespace(&mut self) {
        self.is_opaque = true;
    }

    /// Whether either suite could get other cells beside the other than alone, through their setups.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.disturbs(other) || other.disturbs(self)
    }

    fn disturbs(&self, other: &Self) -> bool {
        let is_felt = |(key, write): (&ObjectKey, &Write)| match other.setup.get(key) {
            Some(theirs) => theirs != write || *write == Write::Otherwise,
            None => INTERCEPTORS.contains(&&*key.kind) || other.mentions.include(key),
        };
        self.is_opaque || self.setup.iter().any(is_felt) || self.tests.iter().any(|key| other.setup.contains_key(key))
    }
}

impl Mentions {
    fn add(&mut self, step: &Step) {
        match &step.action {
            Action::Objects(step) => step.objects.iter().for_each(|object| self.add_object(object)),
            Action::Install(install) => match install.manifests() {
                Some(manifests) => {
                    self.names.extend(install.source.namespace.as_deref().map(str::to_owned));
                    manifests.iter().for_each(|one| self.add_object(&Template::File(one.clone())));
                }
                None => self.anything = true,
            },
            Action::Request(request) => {
                let segments: Vec<String> = request.path.to_string().split(['/', '?']).map(str::to_owned).collect();
                self.groups.extend(segments.clone());
                self.names.extend(segments);
            }
            Action::Run(_) | Action::Start(_) => self.anything = true,
            Action::Until(_)
            | Action::Webhook(_)
            | Action::Stop(_)
            | Action::RestartProcess(_)
            | Action::Restart
            | Action::Upgrade { .. } => {}
        }
    }

    fn add_object(&mut self, object: &Template) {
        let text = |path: &[&str]| object.text_at(path).map(|text| text.to_string());
        self.groups
            .extend(text(&["apiVersion"]).and_then(|api| Some(api.split_once('/')?.0.to_owned())));
        self.names.extend(ObjectKey::of(object, None).map(|key| key.name));
        self.names.extend(text(&["metadata", "namespace"]));
    }

    fn include(&self, ObjectKey { kind, namespace, name }: &ObjectKey) -> bool {
        let group = name
            .split_once('.')
            .filter(|_| kind == "CustomResourceDefinition")
            .map(|(_, group)| group);
        self.anything
            || group.is_some_and(|group| self.groups.contains(group))
            || namespace.iter().chain([name]).any(|name| self.names.contains(name))
    }
}

fn writes(step: &Step) -> Vec<(ObjectKey, Write)> {
    let exactly = |verb, object: Option<Value>| match object {
        Some(mut object) if step.expect.status.is_none() && step.versions.is_none() && step.identity.is_none() => {
            object.sort_all_objects();
            Write::Exactly(verb, Sha256::digest(object.to_string()).into())
        }
        _ => Write::Otherwise,
    };
    match &step.action {
        Action::Objects(ObjectStep { verb, objects, options }) if verb.writes() || matches!(verb, Verb::Delete) => {
            let is_plain = options.manager.is_none() && options.subresource.is_none() && options.query.is_empty();
            let is_whole = is_plain && matches!(verb, Verb::Create | Verb::Apply { .. } | Verb::CreateOrReplace);
            let write = |object: &Template| {
                exactly(
                    verb.key(),
                    (is_whole && object.size() <= LARGEST_COMPARED).then(|| object.as_literal()).flatten(),
                )
            };
            objects
                .iter()
                .filter_map(|object| Some((ObjectKey::of(object, None)?, write(object))))
                .collect()
        }
        Action::Install(install) if let Some(manifests) = install.manifests() => {
            let write = |manifest: &Manifest| {
                let object = Template::File(manifest.clone());
                let key = ObjectKey::of(&object, Some(install.source.namespace.as_deref().unwrap_or("default")))?;
                Some((key, exactly(Verb::Create.key(), object.as_literal())))
            };
            manifests.iter().filter_map(write).collect()
        }
        _ => Vec::new(),
    }
}

impl ObjectKey {
    /// `None` if no other session can name it. `default` is where it goes with no namespace, if not into the session's.
    fn of(object: &Template, default: Option<&str>) -> Option<Self> {
        let is_private = |text: &Text| text.uses("id") || text.uses("namespace");
        let kind = object.text_at(&["kind"])?.to_string();
        let name = object.text_at(&["metadata", "name"]).filter(|name| !is_private(name))?.to_string();
        let namespace = match object.text_at(&["metadata", "namespace"]) {
            Some(namespace) if is_private(&namespace) => return None,
            Some(namespace) => Some(namespace.to_string()),
            None if NAMESPACED.contains(&kind.as_str()) => Some(default?.to_owned()),
            None => None,
        };
        // Whether any other kind is namespaced is not known here, so `default` and none count as the same.
        Some(Self { namespace: namespace.filter(|namespace| namespace != "default"), kind, name })
    }
}

#[cfg(test)]
mod tests {
    use crate::suite::{SharedSetup, load_suites};

    const ROLE: &str = "{apiVersion: v1, kind: ClusterRole, metadata: {name: a}}";

    /// Each suite is its setup's steps and its test's.
    fn conflict(a: [&str; 2], b: [&str; 2]) -> bool {
        let suite = |name, [setup, test]: [&str; 2]| {
            format!("name: {name}\nsetup: [{setup}]\ntests: [{{name: t, steps: [{{assert: 'true'}}, {test}]}}]\n")
                .replace("ROLE", ROLE)
        };
        let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
        std::fs::write(file.path(), [suite("a", a), suite("b", b)].join("---\n")).unwrap();
        let suites = load_suites(&[file.path().display().to_string()], &SharedSetup::default()).unwrap();
        suites[0].footprint.conflicts_with(&suites[1].footprint)
    }

    #[test]
    fn equal_objects_and_objects_in_a_setups_own_namespace_are_no_conflict() {
        let private = [
            "{create: {apiVersion: v1, kind: Secret, metadata: {name: a}, type: '${{ version }}'}}",
            "{create: {apiVersion: v1, kind: ClusterRole, metadata: {name: 'a-${{ id }}'}}}",
        ];
        for setup in ["{create: ROLE}", "{apply: ROLE}", "{get: ROLE}"].into_iter().chain(private) {
            assert!(!conflict([setup, ""], [setup, ""]), "{setup}");
        }
    }

    #[test]
    fn a_suite_is_kept_from_what_only_anothers_setup_has_if_it_could_notice() {
        let create =
            |kind: &str, metadata: &str| format!("{{create: {{apiVersion: v1, kind: {kind}, metadata: {metadata}}}}}");
        let crd = create("CustomResourceDefinition", "{name: widgets.example.com}");
        let custom = |group: &str| format!("{{list: {{apiVersion: {group}/v1, kind: Widget}}}}");
        let noticed = [
            ("{run: make install}".to_owned(), String::new()),
            (create("ValidatingWebhookConfiguration", "{name: a}"), String::new()),
            ("{create: ROLE}".to_owned(), "{get: ROLE}".to_owned()),
            (create("Secret", "{name: a, namespace: shared}"), create("Pod", "{name: b, namespace: shared}")),
            (crd.clone(), custom("example.com")),
            (crd.clone(), "{request: {path: /apis/example.com/v1}}".to_owned()),
            (crd.clone(), "{run: kubectl get widgets}".to_owned()),
        ];
        for (setup, test) in noticed {
            assert!(conflict([&setup, ""], ["", &test]), "{setup} {test}");
        }
        assert!(!conflict([&crd, ""], ["", &custom("example.org")]));
        assert!(!conflict([&crd, ""], [&crd, "{run: kubectl get widgets}"]));
    }

    #[test]
    fn any_other_write_to_the_same_object_and_any_unknown_write_is_one() {
        let others = [
            "{create: {apiVersion: v1, kind: ClusterRole, metadata: {name: a}, rules: []}}",
            "{create: {apiVersion: v1, kind: ClusterRole, metadata: {name: a}, x: '${{ id }}'}}",
            "{create: ROLE}, {patch: ROLE}",
            "{apply: ROLE}",
            "{run: make install}",
        ];
        for setup in others {
            assert!(conflict(["{create: ROLE}", ""], [setup, ""]), "{setup}");
        }
        assert!(conflict(["{create: ROLE}", ""], ["{create: ROLE}", "{delete: ROLE}"]));
        assert!(conflict(["{run: make install}", ""], ["{run: make install}", ""]));
    }
}
