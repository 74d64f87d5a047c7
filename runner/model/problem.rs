use itertools::Itertools;

const HINT: &str = "\nhint: ";

/// What is wrong with a value, before anyone knows where it was written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}{}", .hint.as_ref().map(|hint| format!("{HINT}{hint}")).unwrap_or_default())]
pub struct Problem {
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// For a `word` that is not among the `known` ones of its `kind`. The hint suggests the nearest.
    pub fn unknown<S: AsRef<str>>(kind: &str, word: &str, known: &[S]) -> Self {
        let hint = match nearest(word, known) {
            Some(close) => format!("did you mean `{close}`?"),
            None if known.is_empty() => format!("no {kind} can be used here"),
            None => format!("expected one of: {}", known.iter().map(AsRef::<str>::as_ref).join(", ")),
        };
        Self::new(format!("unknown {kind} `{word}`")).hint(hint)
    }

    pub fn one_line(&self) -> String {
        self.hint
            .as_ref()
            .map_or_else(|| self.message.clone(), |hint| format!("{}; {hint}", self.message))
    }

    /// The inverse of `Display`: serde carries a custom error as one string.
    pub fn from_display(text: &str) -> Self {
        match text.rsplit_once(HINT) {
            Some((message, hint)) => Self::new(message).hint(hint),
            None => Self::new(text),
        }
    }
}

/// The known word that `word` is most likely a typo of.
pub fn nearest<'a, S: AsRef<str>>(word: &str, known: &'a [S]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = word.chars().count().div_ceil(3);
    let distance = |candidate: &&str| strsim::damerau_levenshtein(&word, &candidate.to_lowercase());
    let closest = known.iter().map(AsRef::as_ref).min_by_key(distance);
    closest.filter(|closest| distance(closest) <= tolerance)
}
