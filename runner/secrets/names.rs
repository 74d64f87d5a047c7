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
/// Each value directly under one of these is a credential, unless its key is one of [`SETTINGS`].
const COLLECTIONS: &str = "passwords secrets credentials tokens";
const SETTINGS: &str = "name enabled create";
/// Near the end of a name for a Secret, or for a key of one: `existingSecret`, `secretKeyRef.key`.
const REFERENCES: &str = "ref existing";
/// Above a `key` that is a label's.
const LABEL_USERS: &str = "topology tolerations taints selector expressions";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    Credential,
    Harmless,
    Unknown,
}

impl Meaning {
    /// `name` may be a path of keys, such as `auth.users[0].password`.
    pub fn of(name: &str) -> Self {
        let keys: Vec<String> = name
            .split('.')
            .map(|key| key.replace(|c: char| c.is_ascii_digit(), " ").to_snake_case())
            .collect();
        let (key, above) = keys.split_last().map_or(("", &[][..]), |(key, above)| (&**key, above));
        let parent = above.last().map_or("", |parent| &**parent);
        let last = key.rsplit('_').next().unwrap_or_default();
        let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        let has_one_of = |list: &str, key: &str| key.split('_').any(|word| is_in(list, word));
        let is_credential = |key: &str| {
            key.split('_').any(|word| {
                STEMS.split(' ').any(|stem| word.contains(stem))
                    || ENDINGS.split(' ').any(|end| word.ends_with(end))
                    || is_in(WORDS, word)
            })
        };
        let is_reference =
            is_in("key keys secret secrets", last) && [key, parent].iter().any(|key| has_one_of(REFERENCES, key));
        let is_label = is_in("key keys", last) && keys.iter().any(|key| has_one_of(LABEL_USERS, key));
        match () {
            () if is_reference || is_label => Self::Harmless,
            () if is_in(COLLECTIONS, parent) && !is_in(SETTINGS, last) => Self::Credential,
            () if is_in(HARMLESS_ENDS, last) => Self::Harmless,
            // Most of what is under `auth` only says how and where to log in.
            () if is_credential(key) || above.iter().any(|key| key != "auth" && is_credential(key)) => Self::Credential,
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
            secrets.stripe users[0].password2 --token -Dpassword CI_JOB_JWT VAULT_SECRET_ID imagePullSecret.password \
            PULL_SECRET publicApi.secret sessionAffinity.secret passwords.user secrets.registry";
        let harmless = "image.tag tls.secretName auth.enabled SSH_AUTH_SOCK TOKEN_FILE auth.existingSecret secrets.create \
            tolerations.key topologyKey secretKeyRef.key external-secrets.image.repository service.type";
        let unknown = "greeting keycloak.url GIT_AUTHOR_EMAIL TOKENIZERS_PARALLELISM database.url auth.database";
        for (names, meaning) in
            [(credentials, Meaning::Credential), (harmless, Meaning::Harmless), (unknown, Meaning::Unknown)]
        {
            names.split(' ').for_each(|name| assert_eq!(Meaning::of(name), meaning, "{name}"));
        }
    }
}
