//! Keeps the source in the shape that `docs/architecture.md` describes.

#![allow(clippy::unwrap_used)]

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

struct Source {
    /// From `runner/`.
    path: PathBuf,
    /// The top-level module that it is in.
    module: String,
    /// Without its comments.
    code: String,
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The modules in the page's table, from the top.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `(\w+)(?:/|\.rs)` \|").unwrap();
    row.captures_iter(&page).map(|found| found[1].to_owned()).collect()
}

fn sources() -> Vec<Source> {
    let root = repository().join("runner");
    let mut sources = Vec::new();
    for file in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let path = file.path().strip_prefix(&root).unwrap().to_owned();
        if path.extension().is_some_and(|extension| extension == "rs") && path != Path::new("main.rs") {
            let text = fs::read_to_string(file.path()).unwrap();
            let code: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").to_owned();
            sources.push(Source { path, module, code: code.join("\n") });
        }
    }
    sources
}

/// The names that follow `prefix`, directly or as the items of a group: `a` and `b` for `crate::{a::X, b::{Y, Z}}`.
fn names_after<'a>(prefix: &str, code: &'a str) -> BTreeSet<&'a str> {
    let word = |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let mut names = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        names.insert(word(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match character {
                _ if depth == 0 => break,
                '{' | ',' if depth == 1 => drop(names.insert(word(&rest[at + 1..]))),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

#[test]
fn imports_are_found_in_groups_and_in_paths() {
    let code = "use crate::{a::{X, Y}, b::Z,\n c};\nfn f() { crate::d::g(e, h) }";
    assert_eq!(names_after("crate::", code), BTreeSet::from(["a", "b", "c", "d"]));
}

#[test]
fn the_page_lists_every_module() {
    let modules: BTreeSet<String> = sources().into_iter().map(|source| source.module).collect();
    assert_eq!(modules, BTreeSet::from_iter(layers()));
}

/// With one order for all, no two modules can import each other, even through others.
#[test]
fn a_module_imports_only_those_below_it() {
    let layers = layers();
    for Source { path, module, code } in sources() {
        let above: Vec<&String> = layers.iter().take_while(|layer| **layer != module).collect();
        // `super` can lead to the crate's root too.
        let used = names_after("crate::", &code).into_iter().chain(names_after("super::super::", &code));
        let is_root = path == Path::new(&module).join("mod.rs") || path.iter().count() == 1;
        let from_root = if is_root { names_after("super::", &code) } else { BTreeSet::new() };
        let upward: Vec<_> = used.chain(from_root).filter(|name| above.iter().any(|layer| layer == name)).collect();
        assert!(upward.is_empty(), "{} imports {upward:?}, which docs/architecture.md lists above it", path.display());
    }
}

#[test]
fn only_reports_print() {
    let printing = Regex::new(r"\b(e?print(ln)?!|std(out|err)\(\))").unwrap();
    for Source { path, code, .. } in sources().iter().filter(|source| source.module != "report") {
        assert!(!printing.is_match(code), "{} prints; send an event, or call `report`", path.display());
    }
}
