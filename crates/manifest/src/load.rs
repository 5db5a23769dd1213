//! Finds the files behind `-f` and collects their documents.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use indexmap::IndexMap;

use crate::document_type::{self, Recognition};
use crate::folder::{self, Search};
use crate::location::Source;
use crate::{Document, DocumentType, Problem, Problems, yaml};

const STDIN_PATH: &str = "-";
const STDIN_NAME: &str = "<stdin>";

/// Reads files, folders and `-` (standard input). A file reached twice is read once.
///
/// A folder is searched recursively, in order of name, for `*.yaml`, `*.yml` and `*.json`;
/// hidden entries are skipped. There, documents of other kinds are passed over, whatever their size
/// or encoding, but a near miss is an error.
/// In a file that was named, any other kind is an error. So is finding nothing.
pub fn load(paths: &[PathBuf], kinds: &[DocumentType]) -> (Vec<Document>, Problems) {
    load_except(paths, &[], kinds)
}

/// The same, but a search of a folder passes over the files in `except`.
pub fn load_except(
    paths: &[PathBuf],
    except: &[PathBuf],
    kinds: &[DocumentType],
) -> (Vec<Document>, Problems) {
    let mut collector = Collector::new(kinds);
    for (path, reached) in find_files(paths, except, &mut collector.problems) {
        if is_stdin(&path) {
            collector.add(Source::from_reader(STDIN_NAME, io::stdin().lock()), None, reached);
        } else {
            let source = Source::from_file(&path);
            let is_unrelated = source.is_err()
                && reached == Reached::InFolder
                && matches!(folder::mentions(&path, kinds), Ok(false));
            if !is_unrelated {
                collector.add(source, Some(&path), reached);
            }
        }
    }
    let names: Vec<_> = paths
        .iter()
        .map(|path| if is_stdin(path) { STDIN_NAME.into() } else { path.to_string_lossy() })
        .collect();
    collector.finish(&names.join(", "))
}

/// Reads text in memory as [`load`] reads a named file. Problems call it `name`.
pub fn parse(name: &str, text: &str, kinds: &[DocumentType]) -> (Vec<Document>, Problems) {
    let mut collector = Collector::new(kinds);
    collector.add(Source::from_text(name, text), None, Reached::ByName);
    collector.finish(name)
}

#[derive(Clone, Copy, PartialEq)]
enum Reached {
    ByName,
    InFolder,
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == STDIN_PATH
}

fn find_files(
    paths: &[PathBuf],
    except: &[PathBuf],
    problems: &mut Problems,
) -> Vec<(PathBuf, Reached)> {
    let (mut files, mut search) = (IndexMap::new(), Search::default());
    // Pipes have no canonical path, and a missing file is reported when it is opened.
    let identity = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    for path in paths {
        if path.is_dir() && !is_stdin(path) {
            for file in search.files(path, problems) {
                files.entry(identity(&file)).or_insert((file, Reached::InFolder));
            }
        } else {
            files.insert(identity(path), (path.clone(), Reached::ByName));
        }
    }
    let except: Vec<_> = except.iter().map(|path| identity(path)).collect();
    files.retain(|file, (_, reached)| *reached == Reached::ByName || !except.contains(file));
    files.into_values().collect()
}

struct Collector<'a> {
    kinds: &'a [DocumentType],
    documents: Vec<Document>,
    problems: Problems,
}

impl<'a> Collector<'a> {
    fn new(kinds: &'a [DocumentType]) -> Self {
        Self { kinds, documents: Vec::new(), problems: Problems::default() }
    }

    fn add(&mut self, source: Result<Arc<Source>, Problem>, path: Option<&Path>, reached: Reached) {
        let source = match source {
            Ok(source) => source,
            Err(problem) => return self.problems.push(problem),
        };
        let (roots, found) = yaml::parse(&source, yaml::Duplicates::Refused);
        let mut is_for_us = reached == Reached::ByName;
        for root in roots {
            match document_type::recognise(&root, self.kinds) {
                Recognition::Ours(kind) => {
                    is_for_us = true;
                    self.documents.push(Document::new(kind, path, root));
                }
                Recognition::Foreign(_) if reached == Reached::InFolder => {}
                Recognition::Foreign(problem) | Recognition::NearMiss(problem) => {
                    self.problems.push(problem);
                }
            }
        }
        if !found.is_empty() && (is_for_us || document_type::is_mentioned(&source.text, self.kinds))
        {
            self.problems.extend(found);
        }
    }

    fn finish(mut self, searched: &str) -> (Vec<Document>, Problems) {
        if self.documents.is_empty() && !self.problems.has_errors() {
            let message = match searched {
                "" => "no files were given".to_owned(),
                _ => format!("found no manifest in {searched}"),
            };
            self.problems.push(Problem::new(message).help(document_type::expected(self.kinds)));
        }
        (self.documents, self.problems)
    }
}
