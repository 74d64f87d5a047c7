//! Tells a credential by the name of its key, flag or variable.

use heck::ToSnakeCase;

/// Anywhere in a word, as in `PGPASSWORD`.
const STEMS: &str = "password passwd passphrase passcode secret credential";
/// At the end of a word, as in `apikey`, but not `keycloak`.
const ENDINGS: &str = "pass token tokens key keys auth authorization creds";
const WORDS: &str = "pw pwd pat jwt dsn salt cookie";
/// A name that ends in one of these is for something about a credential, or for no secret at all.
const HARMLESS_ENDS: &str = "name names namespace file path dir sock enabled create type mode method policy class \
    length ttl timeout host port user username image repository registry tag digest version count replicas cpu memory size";
/// In a name for a key or a Secret that holds no credential itself: `secretKeyRef.key`, `existingSecret`, `topologyKey`.
const REFERENCES: &str = "ref existing pull public topology tolerations taints affinity selector expressions";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Credential,
    Harmless,
    Unknown,
}

impl Meaning {
    /// `name` may be a path of keys, such as `auth.users[0].password`.
    pub fn of(name: &str) -> Self {
        let name = name.replace(|c: char| c.is_ascii_digit(), " ").to_snake_case();
        let words: Vec<&str> = name.split('_').collect();
        let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        let is_credential = |word: &&str| {
            STEMS.split(' ').any(|stem| word.contains(stem))
                || ENDINGS.split(' ').any(|end| word.ends_with(end))
                || is_in(WORDS, word)
        };
        let last = words.last().copied().unwrap_or_default();
        let may_refer = ["key", "keys", "secret", "secrets"].contains(&last);
        match () {
            () if is_in(HARMLESS_ENDS, last) => Self::Harmless,
            () if may_refer && words.iter().any(|word| is_in(REFERENCES, word)) => Self::Harmless,
            () if words.iter().any(is_credential) => Self::Credential,
            () => Self::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_by_its_words() {
        let credentials = "NPM_TOKEN PGPASSWORD MYSQL_PWD DBPASS auth.postgresPassword apiKey tls.key AWS_SECRET_ACCESS_KEY \
            secrets.stripe users[0].password2 --token -Dpassword CI_JOB_JWT VAULT_SECRET_ID imagePullSecret.password";
        let harmless = "image.tag tls.secretName auth.enabled SSH_AUTH_SOCK TOKEN_FILE auth.existingSecret imagePullSecrets \
            tolerations.key topologyKey secretKeyRef.key external-secrets.image.repository service.type";
        let unknown = "greeting keycloak.url GIT_AUTHOR_EMAIL TOKENIZERS_PARALLELISM database.url";
        for (names, meaning) in
            [(credentials, Meaning::Credential), (harmless, Meaning::Harmless), (unknown, Meaning::Unknown)]
        {
            names.split(' ').for_each(|name| assert_eq!(Meaning::of(name), meaning, "{name}"));
        }
    }
}
