use std::fmt;

const HINT: &str = "\nhint: ";

/// What is wrong with a value, before anyone knows where it was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// `word` is none of the `known` words of its kind.
    pub fn unknown<S: AsRef<str>>(kind: &str, word: &str, known: &[S]) -> Self {
        let hint = match nearest(word, known) {
            Some(close) => format!("did you mean `{close}`?"),
            None if known.is_empty() => format!("no {kind} can be used here"),
            None => {
                let all: Vec<_> = known.iter().map(AsRef::as_ref).collect();
                format!("expected one of: {}", all.join(", "))
            }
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

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "{HINT}{hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Problem {}

/// The known word that `word` is most likely a slip for.
pub fn nearest<'a, S: AsRef<str>>(word: &str, known: &'a [S]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = word.chars().count().div_ceil(3);
    known
        .iter()
        .map(AsRef::as_ref)
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
