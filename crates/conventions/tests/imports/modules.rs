//! Parses a crate into its modules: what each defines, what it imports and which paths it mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ImplItem, Item, UseTree, Visibility};

/// A path such as `super::plan::Step`, by its segments.
pub type Segments = Vec<String>;

/// Gives the text of a file, by its path from the crate's `src`.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Option<String>;

#[derive(Default)]
pub struct Module {
    /// An inline module has the file of its parent.
    pub file: PathBuf,
    pub children: BTreeSet<String>,
    pub items: BTreeSet<String>,
    /// What `use` lines bring into scope, by the name that they give it.
    pub imports: Vec<(String, Segments)>,
    pub globs: Vec<Segments>,
    /// The paths in its code and in its private `use` lines, each with its line.
    pub mentions: Vec<(Segments, usize)>,
}

/// The modules outside `#[cfg(test)]`, by their path from the crate's root.
pub fn parse(read: Reader) -> BTreeMap<Segments, Module> {
    let mut parser = Parser { read, modules: BTreeMap::new(), at: Vec::new() };
    parser.load(&[PathBuf::from("lib.rs")]);
    parser.modules
}

struct Parser<'a> {
    read: Reader<'a>,
    modules: BTreeMap<Segments, Module>,
    at: Segments,
}

impl Parser<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.at.clone()).or_default()
    }

    fn load(&mut self, candidates: &[PathBuf]) {
        let found = candidates.iter().find_map(|file| Some((file, (self.read)(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("none of {candidates:?} exists"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        self.module().file = file.clone();
        self.visit_file(&syntax);
    }

    fn import(&mut self, tree: &UseTree, mut path: Segments, is_private: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(&step.tree, path, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.import(it, path.clone(), is_private));
            }
            UseTree::Glob(_) => return self.module().globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        if is_private {
            self.module().mentions.push((path.clone(), last.span().start().line));
        }
        let name = alias.unwrap_or_else(|| path.last().unwrap().clone());
        self.module().imports.push((name, path));
    }

    /// A lone lower-case word is taken for a variable, unless it is called.
    fn mention(&mut self, words: &[&Ident], is_called: bool) {
        let path: Segments = words.iter().map(ToString::to_string).collect();
        if path.len() > 1 || is_called || path[0].starts_with(char::is_uppercase) {
            self.module().mentions.push((path, words[0].span().start().line));
        }
    }

    /// A macro's arguments have no grammar, so every run of words and `::` counts as a path.
    fn scan(&mut self, tokens: TokenStream) {
        use TokenTree::{Group, Ident, Punct};
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, tail @ ..] = rest {
            rest = tail;
            match (first, rest) {
                (Group(group), _) => self.scan(group.stream()),
                (Punct(dot), [Ident(_), tail @ ..]) if dot.as_char() == '.' => rest = tail,
                (Ident(word), _) => {
                    let mut words = vec![word];
                    while let [Punct(one), Punct(two), Ident(word), tail @ ..] = rest
                        && [one.as_char(), two.as_char()] == [':', ':']
                    {
                        words.push(word);
                        rest = tail;
                    }
                    let is_called =
                        matches!(rest, [Group(it), ..] if it.delimiter() == Delimiter::Parenthesis);
                    self.mention(&words, is_called);
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Parser<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Mod(it) => (&it.attrs, None),
            Item::Use(it) => (&it.attrs, None),
            _ => return,
        };
        if !is_for_tests(attributes) {
            self.module().items.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(it) if is_for_tests(&it.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, child: &syn::ItemMod) {
        let file = self.module().file.clone();
        self.module().children.insert(child.ident.to_string());
        self.at.push(child.ident.to_string());
        if child.content.is_some() {
            self.module().file = file;
            visit::visit_item_mod(self, child);
        } else {
            let folder: PathBuf = self.at.iter().collect();
            self.load(&[folder.with_extension("rs"), folder.join("mod.rs")]);
        }
        self.at.pop();
    }

    fn visit_item_use(&mut self, line: &syn::ItemUse) {
        self.import(&line.tree, Vec::new(), matches!(line.vis, Visibility::Inherited));
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(function) = &*call.func
            && let Some(name) = function.path.get_ident()
        {
            self.mention(&[name], true);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(&path.segments.iter().map(|it| &it.ident).collect::<Vec<_>>(), false);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|it| it.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
