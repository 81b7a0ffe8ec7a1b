//! No module imports another that imports it.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use imports::{Crate, Module};

const CRATES: [&str; 10] = [
    ".",
    "agent",
    "agent/sdk",
    "gateway",
    "proto",
    "crates/cli",
    "crates/kube",
    "crates/model",
    "crates/net",
    "crates/process",
];

/// Each set of modules that can all reach each other. A folder counts as one module to those beside it.
fn circles(source: &Crate) -> BTreeSet<String> {
    let mut files = BTreeMap::<Module, BTreeSet<Module>>::new();
    let mut folders = files.clone();
    for (from, to) in source.imports() {
        if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
            folders.entry(from[..=fork].into()).or_default().insert(to[..=fork].into());
        }
        files.entry(from).or_default().insert(to);
    }
    let mut found = BTreeSet::new();
    for graph in [files, folders] {
        let reach: BTreeMap<_, _> = graph.keys().map(|module| (module, reachable(&graph, module))).collect();
        for (module, reached) in &reach {
            let circle = reached.iter().filter(|it| reach.get(*it).is_some_and(|back| back.contains(module)));
            let names = Vec::from_iter(circle.map(|it| it.join("::")));
            found.extend((!names.is_empty()).then(|| names.join(" ")));
        }
    }
    found
}

fn reachable<'a>(graph: &'a BTreeMap<Module, BTreeSet<Module>>, start: &'a Module) -> BTreeSet<&'a Module> {
    let mut seen = BTreeSet::new();
    let mut next = vec![start];
    while let Some(module) = next.pop() {
        next.extend(graph.get(module).into_iter().flatten().filter(|it| seen.insert(*it)));
    }
    seen
}

#[test]
fn no_crate_has_an_import_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed = CRATES.iter().filter(|it| it.starts_with("crates/")).count();
    assert_eq!(root.join("crates").read_dir().unwrap().count(), listed, "list the new crate here");
    for name in CRATES {
        let source = Crate::read(&root.join(name).join("src"));
        assert!(!source.imports().is_empty(), "{name} was not read");
        assert_eq!(circles(&source), BTreeSet::new(), "in {name}");
    }
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    let cases = [
        ("mod a { use crate::b::B; } mod b { pub struct B; }", ""),
        ("mod a { use crate::b::B; } mod b { use super::{a::{A as C}}; }", "a b"),
        ("mod a { fn f() { crate::b::g() } } mod b { fn g() { m!(crate::a::f()) } }", "a b"),
        ("pub use a::A; mod a { use crate::b::*; } mod b { use crate::A; }", "a b"),
        ("mod a { struct A(b::B); mod b { use super::A; } }", "a a::b"),
        ("mod a { pub use b::B; struct A; mod b { use super::A; } }", ""),
        ("mod a { mod x { use crate::b::B; } mod y {} } mod b { use crate::a::y::Y; }", "a b"),
        ("mod a { use crate::b::B; } mod b { #[cfg(test)] mod tests { use crate::a::A; } }", ""),
    ];
    for (text, want) in cases {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("lib.rs"), text).unwrap();
        assert_eq!(String::from_iter(circles(&Crate::read(folder.path()))), want, "{text}");
    }
}
