//! Which files of a crate import which, with each name followed to the file that defines it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};

use crate::modules::{self, Module, Reader, Segments};

/// All that one file takes from another.
pub struct Import {
    pub from: PathBuf,
    pub to: PathBuf,
    first_line: usize,
    names: BTreeSet<String>,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names.iter().cloned().collect::<Vec<_>>().join(", ");
        let (from, to) = (self.from.display(), self.to.display());
        write!(f, "{from}:{} takes {names} from {to}", self.first_line)
    }
}

pub fn imports(read: Reader) -> Vec<Import> {
    let names = Names(modules::parse(read));
    let mut imports = BTreeMap::new();
    for (at, module) in &names.0 {
        for (path, line) in &module.mentions {
            let Some(Meaning::Item { module: home, name }) = names.resolve(at, path, false, 0)
            else {
                continue;
            };
            let (from, to) = (module.file.clone(), names.0[&home].file.clone());
            let import = imports.entry((from.clone(), to.clone()));
            let new = Import { from, to, first_line: *line, names: BTreeSet::new() };
            import.or_insert(new).names.insert(name);
        }
    }
    imports.into_values().filter(|import| import.from != import.to).collect()
}

/// The shortest circle through each file that is in one.
pub fn circles(imports: &[Import]) -> Vec<Vec<&Import>> {
    let files: BTreeSet<&Path> = imports.iter().map(|import| &*import.from).collect();
    let by_files = |circle: Vec<_>| {
        (circle.iter().map(|it: &&Import| it.from.clone()).collect::<BTreeSet<_>>(), circle)
    };
    let circles = files.into_iter().filter_map(|file| shortest_circle(imports, file));
    circles.map(by_files).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn shortest_circle<'a>(imports: &'a [Import], start: &Path) -> Option<Vec<&'a Import>> {
    let mut reached = BTreeSet::new();
    let mut chains = VecDeque::from([Vec::<&Import>::new()]);
    while let Some(chain) = chains.pop_front() {
        let end = chain.last().map_or(start, |import| &import.to);
        if end == start && !chain.is_empty() {
            return Some(chain);
        }
        let onward = imports.iter().filter(|it| it.from == end && reached.insert(&it.to));
        chains.extend(onward.map(|import| [chain.as_slice(), &[import]].concat()));
    }
    None
}

enum Meaning {
    Module(Segments),
    Item { module: Segments, name: String },
}

struct Names(BTreeMap<Segments, Module>);

impl Names {
    /// Imports can refer to themselves, as `use log::log` does, so the search has a limit.
    const DEEPEST: usize = 8;

    /// What `path` means in the module `at`, or `None` if it is not of this crate.
    /// A module and a function can share a name, and `wants_module` chooses between them.
    fn resolve(
        &self,
        at: &[String],
        path: &[String],
        wants_module: bool,
        depth: usize,
    ) -> Option<Meaning> {
        let mut module = at.to_vec();
        for (index, word) in path.iter().enumerate() {
            let wants_module = wants_module || index + 1 < path.len();
            match word.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ => match self.look_up(&module, word, wants_module, depth) {
                    Some(Meaning::Module(inner)) => module = inner,
                    // A name that a module of ours has, and that no line shows, comes from a macro.
                    None if index > 0 && !self.is_imported(&module, word) => {
                        return Some(Meaning::Item { module, name: word.clone() });
                    }
                    item => return item,
                },
            }
        }
        Some(Meaning::Module(module))
    }

    fn is_imported(&self, at: &[String], word: &str) -> bool {
        let module = &self.0[at];
        !module.globs.is_empty() || module.imports.iter().any(|(name, _)| name == word)
    }

    fn look_up(
        &self,
        at: &[String],
        word: &str,
        wants_module: bool,
        depth: usize,
    ) -> Option<Meaning> {
        let module = self.0.get(at).filter(|_| depth < Self::DEEPEST)?;
        let child = || {
            let path = [at, &[word.to_owned()]].concat();
            module.children.contains(word).then_some(Meaning::Module(path))
        };
        // Only a type can stand before `::`, and a function of the same name must not hide a module.
        let can_be_item = !wants_module || word.starts_with(char::is_uppercase);
        let item = || {
            let item = Meaning::Item { module: at.to_vec(), name: word.to_owned() };
            (can_be_item && module.items.contains(word)).then_some(item)
        };
        let imported = || {
            let mut paths = module.imports.iter().filter(|(name, _)| name == word);
            paths.find_map(|(_, path)| self.resolve(at, path, wants_module, depth + 1))
        };
        let globbed = || {
            module.globs.iter().find_map(|glob| match self.resolve(at, glob, true, depth + 3)? {
                Meaning::Module(inner) => self.look_up(&inner, word, wants_module, depth + 1),
                Meaning::Item { .. } => None,
            })
        };
        let first = if wants_module { child() } else { None };
        first.or_else(item).or_else(imported).or_else(child).or_else(globbed)
    }
}
