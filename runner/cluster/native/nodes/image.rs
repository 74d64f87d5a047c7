//! Image names, by the grammar of the distribution project, which kubelets use.

use std::sync::LazyLock;

use regex::Regex;

const LONGEST_NAME: usize = 255;

static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
    let host = format!(r"(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?");
    let part = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let digest = "sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}";
    Regex::new(&format!(r"^({host}(?:/{part})+)(:[a-zA-Z0-9_][a-zA-Z0-9_.-]{{0,127}})?(@(?:{digest}))?$")).ok()
});

/// With its registry and tag, as a runtime reports it. An error is the cause as a kubelet words it.
pub(super) fn normalise(image: &str) -> Result<String, &'static str> {
    let is_host =
        |first: &str| first.contains(['.', ':']) || first == "localhost" || first.contains(char::is_uppercase);
    let (host, rest) = image.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", image));
    let library = if host == "docker.io" && !rest.contains('/') { "library/" } else { "" };
    let full = format!("{host}/{library}{rest}");
    let Some(parts) = REFERENCE.as_ref().and_then(|reference| reference.captures(&full)) else {
        return Err(match rest.split([':', '@']).next().is_some_and(|name| name.contains(char::is_uppercase)) {
            true => "invalid reference format: repository name must be lowercase",
            false => "invalid reference format",
        });
    };
    if parts[1].len() > LONGEST_NAME {
        return Err("repository name must not be more than 255 characters");
    }
    Ok(if parts[1].len() == full.len() { format!("{full}:latest") } else { full })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_or_refused() {
        let pinned = format!("quay.io/a/b:1@sha256:{}", "0".repeat(64));
        let valid = [
            ("nginx", "docker.io/library/nginx:latest"),
            ("a/b__c:V1.2-x", "docker.io/a/b__c:V1.2-x"),
            ("localhost:5000/a", "localhost:5000/a:latest"),
            (&pinned, &pinned),
        ];
        for (image, full) in valid {
            assert_eq!(normalise(image).as_deref(), Ok(full));
        }
        for image in
            ["Nginx", "nginx:", ":1", "a b", "a//b", "a:1:2", "a@sha256:12", "a:1+b", "${IMAGE}", "https://a.io/b"]
        {
            assert!(normalise(image).is_err(), "{image}");
        }
    }
}
