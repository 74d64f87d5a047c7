//! Takes out of names and values what differs between any two runs.

use lazy_regex::{Lazy, Regex, regex};

static RANDOM: [(&Lazy<Regex>, &str); 5] = [
    (regex!(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "<uid>"),
    (regex!(r"\b(km-[b-z]{10}|chainsaw-[a-z]+-[a-z]+)\b"), "<namespace>"),
    (regex!(r"\b([a-z0-9]+-token|kube-api-access)-[b-z2-9]{5}\b"), "$1-*"),
    (regex!(r"\b127\.\d+\.\d+\.\d+(:\d+)?"), "<address>"),
    (regex!(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?"), "<time>"),
];

pub(super) fn masked(text: &str) -> String {
    RANDOM
        .iter()
        .fold(text.to_owned(), |text, (pattern, mask)| match pattern.is_match(&text) {
            true => pattern.replace_all(&text, *mask).into_owned(),
            false => text,
        })
}

/// An object, by a name that is the same on every run, unless the controller makes up names itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectName {
    /// A kind or a resource.
    pub(super) class: String,
    pub(super) namespace: Option<String>,
    /// Ends in `*` if it is generated.
    pub(super) name: String,
}

impl ObjectName {
    pub fn new(class: &str, namespace: Option<&str>, name: &str, generate_name: Option<&str>) -> Self {
        let prefix = generate_name.filter(|prefix| !prefix.is_empty() && name.len() == prefix.len().min(58) + 5);
        let name = prefix.map_or_else(|| masked(name), |prefix| masked(prefix) + "*");
        Self { class: class.to_owned(), namespace: namespace.map(masked), name }
    }

    pub(super) fn is_generated(&self) -> bool {
        self.name.ends_with('*')
    }

    /// Stands for all objects of its class whose names differ from run to run.
    pub(super) fn pooled(&self) -> Self {
        Self { class: self.class.clone(), namespace: None, name: "*".to_owned() }
    }
}

impl std::fmt::Display for ObjectName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.class, self.name)?;
        self.namespace
            .iter()
            .filter(|name| *name != "<namespace>")
            .try_for_each(|name| write!(f, " in {name}"))
    }
}
