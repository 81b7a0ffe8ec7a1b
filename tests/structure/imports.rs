//! Which modules of a crate name each other, tests left out. A re-export counts for the module that defines the item.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// Its path from the crate's root.
pub(crate) type Module = Vec<String>;

#[derive(Default)]
pub(crate) struct Crate(BTreeMap<Module, Source>);

#[derive(Default)]
struct Source {
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Vec<String>>,
    paths: Vec<Vec<String>>,
}

impl Crate {
    pub(crate) fn read(folder: &Path) -> Self {
        let mut this = Self::default();
        this.add(Module::new(), items_in([folder.join("lib.rs"), folder.join("main.rs")]), folder);
        this
    }

    pub(crate) fn imports(&self) -> BTreeSet<(Module, Module)> {
        let all =
            self.0.iter().flat_map(|(module, source)| source.paths.iter().map(move |path| (module, path)));
        let resolved = all.filter_map(|(module, path)| Some((module.clone(), self.resolve(module, path)?)));
        resolved.filter(|(from, to)| from != to).collect()
    }

    fn add(&mut self, module: Module, items: Vec<Item>, folder: &Path) {
        let mut source = Source::default();
        for item in items.into_iter().filter(|it| !is_for_tests(it)) {
            match item {
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let files = [folder.join(format!("{name}.rs")), folder.join(&name).join("mod.rs")];
                    let items = child.content.map_or_else(|| items_in(files), |(_, items)| items);
                    self.add([module.clone(), vec![name.clone()]].concat(), items, &folder.join(name));
                }
                Item::Use(import) => {
                    for (name, path) in flatten(&import.tree, Vec::new()) {
                        source
                            .paths
                            .extend(matches!(import.vis, Visibility::Inherited).then(|| path.clone()));
                        source.aliases.insert(name, path);
                    }
                }
                other => find_paths(other.into_token_stream(), &mut source.paths),
            }
        }
        self.0.insert(module, source);
    }

    /// `None` for a path that leaves the crate.
    fn resolve(&self, from: &Module, path: &[String]) -> Option<Module> {
        let mut module = from.clone();
        for (n, name) in path.iter().enumerate() {
            let child = [module.clone(), vec![name.clone()]].concat();
            match (name.as_str(), self.0[&module].aliases.get(name)) {
                ("crate", _) => module.clear(),
                ("super", _) => _ = module.pop(),
                ("self", _) => {}
                // A module and a function may share a name, and only a module has more after it.
                (_, alias)
                    if self.0.contains_key(&child) && (n + 1 < path.len() || n > 0 && alias.is_none()) =>
                {
                    module = child
                }
                (_, Some(alias)) if alias.first() != Some(name) || self.0.contains_key(&child) => {
                    return self.resolve(&module, &[alias, &path[n + 1..]].concat());
                }
                _ => return (n > 0).then_some(module),
            }
        }
        Some(module)
    }
}

fn items_in(files: [std::path::PathBuf; 2]) -> Vec<Item> {
    let text = files.iter().find_map(|file| std::fs::read_to_string(file).ok());
    syn::parse_file(&text.unwrap_or_else(|| panic!("neither of {files:?} exists")))
        .expect("it compiles")
        .items
}

fn is_for_tests(item: &Item) -> bool {
    matches!(item, Item::Mod(it) if it.attrs.iter().any(|it| it.meta.to_token_stream().to_string() == "cfg (test)"))
}

fn flatten(tree: &UseTree, prefix: Vec<String>) -> Vec<(String, Vec<String>)> {
    let then = |name: &syn::Ident| [prefix.clone(), vec![name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, then(&path.ident)),
        UseTree::Group(group) => group.items.iter().flat_map(|it| flatten(it, prefix.clone())).collect(),
        UseTree::Name(name) if name.ident == "self" => vec![(prefix[prefix.len() - 1].clone(), prefix)],
        UseTree::Name(name) => vec![(name.ident.to_string(), then(&name.ident))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), then(&it.ident))],
        UseTree::Glob(_) => vec![("*".into(), prefix)],
    }
}

/// Works on tokens, so that paths inside macro calls count too.
fn find_paths(tokens: TokenStream, paths: &mut Vec<Vec<String>>) {
    let mut colons = 0;
    let mut path = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(name) if colons == 2 => path.push(name.to_string()),
            TokenTree::Ident(name) => paths.push(std::mem::replace(&mut path, vec![name.to_string()])),
            TokenTree::Group(group) if !is_visibility(&path, &group) => find_paths(group.stream(), paths),
            _ => paths.push(std::mem::take(&mut path)),
        }
        colons = 0;
    }
    paths.push(path);
}

fn is_visibility(before: &[String], group: &proc_macro2::Group) -> bool {
    before == ["pub"] && group.delimiter() == proc_macro2::Delimiter::Parenthesis
}
