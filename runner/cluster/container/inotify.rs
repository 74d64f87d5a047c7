//! The kernel's limits on inotify, which all the nodes on a Linux machine share.

use std::{fs, path::Path};

/// As kind's page of known issues recommends.
const RECOMMENDED: [(&str, u64); 2] = [("max_user_instances", 512), ("max_user_watches", 524_288)];

/// What to do about limits that several clusters at once would reach.
pub fn inotify_advice() -> Option<String> {
    advice_for(Path::new("/proc/sys/fs/inotify"))
}

fn advice_for(dir: &Path) -> Option<String> {
    let low = RECOMMENDED.into_iter().filter_map(|(name, wanted)| {
        let limit: u64 = fs::read_to_string(dir.join(name)).ok()?.trim().parse().ok()?;
        (limit < wanted).then(|| (format!("{name} is {limit}"), format!("fs.inotify.{name}={wanted}")))
    });
    let (limits, settings): (Vec<_>, Vec<_>) = low.unzip();
    let (limits, settings) = (limits.join(" and "), settings.join(" "));
    let risk = "several k3s or kind nodes at once may fail with \"too many open files\"";
    (!limits.is_empty()).then(|| format!("{limits}, so {risk}; run `sudo sysctl {settings}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_low_limit_gets_advice() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(advice_for(dir.path()), None);
        fs::write(dir.path().join("max_user_watches"), "524288\n").unwrap();
        fs::write(dir.path().join("max_user_instances"), "128\n").unwrap();
        let advice = advice_for(dir.path()).unwrap();
        assert!(advice.starts_with("max_user_instances is 128, so"), "{advice}");
        assert!(advice.ends_with("`sudo sysctl fs.inotify.max_user_instances=512`"), "{advice}");
    }
}
