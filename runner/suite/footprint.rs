//! What a suite writes outside its own namespaces, to tell which suites can share a cluster.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    expression::{Template, Text},
    model::Digest,
    steps::{Action, InstallStep, ObjectStep, Step, Verb},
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

/// An object with more values is not worth a second copy in memory, just to compare it with another suite's.
const LARGEST_COMPARED: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Footprint {
    setup_writes: BTreeMap<ObjectKey, WriteDigest>,
    /// Set if the setup runs a command, a process or a raw request, or has a fixed namespace.
    pub(super) has_unknown_writes: bool,
    test_writes: BTreeSet<ObjectKey>,
    /// The API groups that any step reads or writes, and so might find in another suite's setup.
    used_groups: BTreeSet<String>,
    /// The names of the objects that any step reads or writes, and of their namespaces.
    used_names: BTreeSet<String>,
    /// Set if a command, a chart or a kustomization may use any object at all.
    may_use_anything: bool,
}

/// An object's identity as written, with any expressions unevaluated.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// The digest of a write's verb and object, if they fully describe it. An equal write in two suites is done once.
type WriteDigest = Option<Digest>;

impl Footprint {
    pub(super) fn add_setup(&mut self, steps: &[Step]) {
        for step in steps {
            self.add_uses(step);
            self.has_unknown_writes |= match &step.action {
                Action::Run(_) | Action::Start(_) => true,
                Action::Install(install) => install.manifests().is_none(),
                Action::Request(request) => !request.method().is_safe(),
                _ => false,
            };
            for (key, digest) in writes(step) {
                self.setup_writes.entry(key).and_modify(|first| *first = None).or_insert(digest);
            }
        }
    }

    pub(super) fn add_test(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.add_uses(step));
        self.test_writes.extend(steps.iter().flat_map(writes).map(|(key, _)| key));
    }

    /// Whether sharing a cluster could change either suite's cells, through their setups.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.disturbs(other) || other.disturbs(self)
    }

    fn disturbs(&self, other: &Self) -> bool {
        let is_noticed = |(key, digest): (&ObjectKey, &WriteDigest)| match other.setup_writes.get(key) {
            Some(theirs) => theirs != digest || digest.is_none(),
            None => INTERCEPTORS.contains(&&*key.kind) || other.may_use(key),
        };
        self.has_unknown_writes
            || self.setup_writes.iter().any(is_noticed)
            || self.test_writes.iter().any(|key| other.setup_writes.contains_key(key))
    }

    fn add_uses(&mut self, step: &Step) {
        match &step.action {
            Action::Objects(step) => step.objects.iter().for_each(|object| self.add_used_object(object)),
            Action::Install(install) if install.manifests().is_some() => {
                self.used_names.extend(install.source.namespace.as_deref().map(str::to_owned));
                installed_objects(install).for_each(|object| self.add_used_object(&object));
            }
            Action::Request(request) => {
                let segments: Vec<String> = request.path.to_string().split(['/', '?']).map(str::to_owned).collect();
                self.used_groups.extend(segments.clone());
                self.used_names.extend(segments);
            }
            Action::Install(_) | Action::Run(_) | Action::Start(_) => self.may_use_anything = true,
            Action::AssertExpression(_) | Action::Webhook(_) | Action::Upgrade { .. } => {}
            Action::StopProcess(_) | Action::RestartProcess(_) | Action::Settles { .. } | Action::RestartApiserver => {}
        }
    }

    fn add_used_object(&mut self, object: &Template) {
        let text = |path: &[&str]| object.text_at(path).map(|text| text.to_string());
        let api_version = text(&["apiVersion"]).unwrap_or_default();
        self.used_groups.extend(api_version.split_once('/').map(|(group, _)| group.to_owned()));
        self.used_names.extend(ObjectKey::of(object, None).map(|key| key.name));
        self.used_names.extend(text(&["metadata", "namespace"]));
    }

    fn may_use(&self, ObjectKey { kind, namespace, name }: &ObjectKey) -> bool {
        let crd_name = name.split_once('.').filter(|_| kind == "CustomResourceDefinition");
        self.may_use_anything
            || crd_name.is_some_and(|(_, group)| self.used_groups.contains(group))
            || namespace.iter().chain([name]).any(|name| self.used_names.contains(name))
    }
}

fn installed_objects(install: &InstallStep) -> impl Iterator<Item = Template> {
    install.manifests().into_iter().flat_map(|all| all.iter().cloned()).map(Template::File)
}

fn writes(step: &Step) -> Vec<(ObjectKey, WriteDigest)> {
    let is_unconditional = step.expect.status.is_none() && step.versions.is_none() && step.impersonation.is_none();
    let digest = |verb: &Verb, object: &Template| {
        let mut value = object.as_literal().filter(|_| is_unconditional)?;
        value.sort_all_objects();
        Some(Digest::of((verb.to_string(), value.to_string())))
    };
    match &step.action {
        Action::Objects(ObjectStep { verb, objects, manager, subresource, query })
            if verb.writes() || matches!(verb, Verb::Delete) =>
        {
            let is_plain = manager.is_none() && subresource.is_none() && query.is_empty();
            let is_whole = is_plain && matches!(verb, Verb::Create | Verb::Apply { .. } | Verb::CreateOrReplace);
            let write = |object: &Template| {
                let is_compared = is_whole && object.size() <= LARGEST_COMPARED;
                Some((ObjectKey::of(object, None)?, if is_compared { digest(verb, object) } else { None }))
            };
            objects.iter().filter_map(write).collect()
        }
        Action::Install(install) => {
            let namespace = install.source.namespace.as_deref().unwrap_or("default");
            let write = |object| Some((ObjectKey::of(&object, Some(namespace))?, digest(&Verb::Create, &object)));
            installed_objects(install).filter_map(write).collect()
        }
        _ => Vec::new(),
    }
}

impl ObjectKey {
    /// `None` if no other session can name the object. With no namespace it goes to `default`, or else the session's.
    fn of(object: &Template, default: Option<&str>) -> Option<Self> {
        let is_private = |text: &Text| text.expressions().any(|one| one.uses("id") || one.uses("namespace"));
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

    /// Each suite is given as its setup's steps and its test's steps.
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
