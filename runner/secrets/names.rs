//! Tells a credential by the name of its key, flag or variable.

use heck::ToSnakeCase;

/// These mark a credential anywhere in a word, as in `PGPASSWORD`.
const STEMS: &str = "password passwd passphrase passcode secret credential";
/// These mark a credential at the end of a word, as in `apikey`, but not `keycloak`.
const ENDINGS: &str = "pass token tokens key keys auth authorization creds";
const WORDS: &str = "pw pwd pat jwt dsn salt cookie";
/// A name that ends in one of these only describes a credential, or has nothing to do with one.
const HARMLESS_ENDS: &str = "name names namespace file path dir sock enabled create type mode method policy class \
    length ttl timeout host port user username image repository registry tag digest version count replicas cpu memory size";
/// Each value directly under one of these is a credential, unless its key is one of [`SETTINGS`].
const COLLECTIONS: &str = "passwords secrets credentials tokens";
const SETTINGS: &str = "name enabled create";
/// Words in a name that only refers to a Secret, or to a key of one: `existingSecret`, `secretKeyRef.key`.
const REFERENCES: &str = "ref existing";
/// Under one of these, a `key` is a label's key.
const LABEL_USERS: &str = "topology tolerations taints selector expressions";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sensitivity {
    Credential,
    Harmless,
    Unknown,
}

impl Sensitivity {
    /// `name` may be a path of keys, such as `auth.users[0].password`.
    fn of(name: &str) -> Self {
        let to_words = |key: &str| key.replace(|c: char| c.is_ascii_digit(), " ").to_snake_case();
        let keys: Vec<String> = name.split('.').map(to_words).collect();
        let (key, above) = keys.split_last().map_or(("", &[][..]), |(key, above)| (&**key, above));
        let parent = above.last().map_or("", |parent| &**parent);
        let last = key.rsplit('_').next().unwrap_or_default();
        let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        let has_one_of = |list: &str, key: &str| key.split('_').any(|word| is_in(list, word));
        let has_credential_word = |key: &str| {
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
            () if has_credential_word(key) => Self::Credential,
            // Most of what is under `auth` only says how and where to log in.
            () if above.iter().any(|key| key != "auth" && has_credential_word(key)) => Self::Credential,
            () => Self::Unknown,
        }
    }
}

pub(super) fn is_credential(name: &str) -> bool {
    Sensitivity::of(name) == Sensitivity::Credential
}

pub(super) fn is_harmless(name: &str) -> bool {
    Sensitivity::of(name) == Sensitivity::Harmless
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
        let check = |names: &str, expected| {
            names.split(' ').for_each(|name| assert_eq!(Sensitivity::of(name), expected, "{name}"))
        };
        check(credentials, Sensitivity::Credential);
        check(harmless, Sensitivity::Harmless);
        check(unknown, Sensitivity::Unknown);
    }
}
