//! `render`: Argo CD renders a chart again and again, with no `lookup`. Whatever differs is out of sync for ever.

use super::{Finding, Outcome, no_objects, nothing_to_test, repeats, require_none, until_next_second};
use crate::{
    check::difference::first_change,
    input::Manifest,
    install::{Installer, Lookup, Package},
    model::Place,
    session::NotPassed,
};

pub(super) async fn run(package: &Package, installer: &Installer<'_>) -> Outcome {
    let first = render(package, installer).await?;
    if first.is_empty() {
        return Err(NotPassed::Skipped(no_objects()));
    }
    until_next_second().await;
    for _ in 0..repeats(package) {
        require_none("two renderings differ", &differences(&first, render(package, installer).await?))?;
    }
    Ok(Vec::new())
}

async fn render(package: &Package, installer: &Installer<'_>) -> Result<Vec<Manifest>, NotPassed> {
    let place = Place::whole(package.path.display());
    match installer.render(package, Lookup::FindsNothing).await? {
        Ok(objects) => Ok(objects),
        Err(without) => Err(match installer.render(package, Lookup::Works).await? {
            Ok(_) => without.context("it does not render without `lookup`").at(&place),
            Err(with) => nothing_to_test("it does not render", with.at(&place)),
        }),
    }
}

fn differences(first: &[Manifest], mut second: Vec<Manifest>) -> Vec<Finding> {
    let mut take = |is_twin: &dyn Fn(&Manifest) -> bool| second.iter().position(is_twin).map(|at| second.remove(at));
    let twins = Vec::from_iter(first.iter().map(|one| take(&|other| other.header == one.header)));
    let mut findings = Vec::new();
    for (one, twin) in first.iter().zip(twins) {
        let Manifest { header, place, .. } = one;
        let text = match twin {
            Some(twin) => {
                let field = one
                    .object()
                    .ok()
                    .zip(twin.object().ok())
                    .and_then(|(a, b)| first_change(a.value(), b.value()));
                field.map(|field| format!("{header}: {}", field.trim_start_matches('.')))
            }
            None => {
                Some(match take(&|other| (other.header.kind(), &other.place.file) == (header.kind(), &place.file)) {
                    Some(_) => format!("{header}: metadata.name"),
                    None => format!("{header} is only in the first"),
                })
            }
        };
        findings.extend(text.map(|text| (text, place.clone())));
    }
    findings.extend(second.into_iter().map(|one| (format!("{} is only in the second", one.header), one.place)));
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Document;

    /// Each is `KIND NAME VALUE`.
    fn rendering(objects: &[&str]) -> Vec<Manifest> {
        let manifest = |text: &&str| {
            let [kind, name, value] = text.split(' ').collect::<Vec<_>>()[..] else { unreachable!() };
            format!("---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}, data: {{key: {value}}}}}\n")
        };
        Manifest::all_in(&Document::new("a", &objects.iter().map(manifest).collect::<String>())).unwrap()
    }

    #[test]
    fn objects_are_paired_by_name_in_any_order() {
        let first = rendering(&["Job xkq a", "Job same a", "Secret a one", "Pod gone a"]);
        let second = rendering(&["Secret a two", "Job same a", "Job zrt a", "Service new a"]);
        let found = Vec::from_iter(differences(&first, second).into_iter().map(|(text, _)| text));
        let expected = [
            "Job xkq: metadata.name",
            "Secret a: data.key",
            "Pod gone is only in the first",
            "Service new is only in the second",
        ];
        assert_eq!(found, expected);
        assert!(differences(&first, first.iter().rev().cloned().collect()).is_empty());
    }
}
