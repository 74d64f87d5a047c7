//! Keys and tokens that can be told by their shape.

use std::ops::Range;

use lazy_regex::bytes_regex;

pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    // Each shape is a mark that is quick to look for, and a pattern whose group is the secret.
    let shapes = [
        (
            "PRIVATE KEY",
            bytes_regex!(
                r"(?s-u)(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:.*?-----END [A-Z ]*PRIVATE KEY-----|(?:(?:\s|\\+[nr])+[A-Za-z0-9+/=]{16,})*))"
            ),
        ),
        // Keys and certificates in base64, as in a kubeconfig.
        ("LS0tLS1CRUdJTi", bytes_regex!(r"(LS0tLS1CRUdJTi[A-Za-z0-9+/=]+)")),
        ("eyJ", bytes_regex!(r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)")),
        ("Bearer ", bytes_regex!(r"Bearer ([A-Za-z0-9._~+/=-]{8,})")),
        // kubeadm's and k3s's tokens for joining a cluster.
        ("token", bytes_regex!(r#"token"?[ :=]+"?([a-z0-9]{6}\.[a-z0-9]{16})"#)),
        ("K10", bytes_regex!(r"(K10[0-9a-f]{64}::[^ \n]+)")),
    ];
    let possible = shapes.iter().filter(|(mark, _)| memchr::memmem::find(text, mark.as_bytes()).is_some());
    let matches = possible.flat_map(|(_, pattern)| pattern.captures_iter(text));
    matches.filter_map(|found| Some(found.get(1)?.range())).collect()
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD};

    use crate::secrets::redact;

    #[test]
    fn each_shape_is_hidden_and_the_text_around_it_stays() {
        let hidden = [
            "-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY-----".to_owned(),
            STANDARD.encode("-----BEGIN PRIVATE KEY-----\nabc"),
            "-----BEGIN PRIVATE KEY-----\nitsEndWasCutOff0123".to_owned(),
            "eyJhbGciOiJFUzI1.eyJhdWQiOlsi.c2ln".to_owned(),
            format!("K10{}::server:abc", "0".repeat(64)),
        ];
        for secret in hidden {
            assert_eq!(redact(&format!("a {secret} b")), "a [hidden] b");
        }
        assert_eq!(redact("--token abcdef.0123456789abcdef, Bearer 0123456789"), "--token [hidden], Bearer [hidden]");
    }
}
