//! Searches folders for files that may hold manifests.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::source::unreadable;
use crate::{DocumentType, Problems};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const CHUNK_BYTES: u64 = 1 << 20;
/// Longer than a document's `apiVersion` and `kind` lines, so that no cut between chunks hides them.
const OVERLAP_BYTES: usize = 512;

/// A search that reads each folder once, however many links lead to it.
#[derive(Default)]
pub(crate) struct Search {
    searched: HashSet<PathBuf>,
}

impl Search {
    /// The files under `folder`, depth first and in order of name. Hidden entries are skipped.
    pub fn files(&mut self, folder: &Path, problems: &mut Problems) -> Vec<PathBuf> {
        let mut files = Vec::new();
        // Each with whether its path already leads through a link.
        let mut pending = vec![(folder.to_owned(), false)];
        while let Some((path, is_behind_link)) = pending.pop() {
            let result = path.metadata().and_then(|found| {
                if found.is_dir() {
                    pending.extend(self.entries(&path, is_behind_link)?.into_iter().rev());
                } else if found.is_file() && has_manifest_extension(&path) {
                    files.push(path.clone());
                }
                Ok(())
            });
            // Editors leave dangling links about.
            if let Err(error) = result
                && (has_manifest_extension(&path) || path.is_dir() || !path.is_symlink())
            {
                problems.push(unreadable(&path.to_string_lossy(), &error));
            }
        }
        files
    }

    /// Nothing, for a folder that was searched before.
    fn entries(&mut self, folder: &Path, is_behind_link: bool) -> io::Result<Vec<(PathBuf, bool)>> {
        let real = fs::canonicalize(folder)?;
        if !self.searched.insert(real.clone()) {
            return Ok(Vec::new());
        }
        // The system follows only so many links in one path, so a second one starts afresh.
        let (folder, is_behind_link) = match (folder.is_symlink(), is_behind_link) {
            (true, true) => (real.as_path(), false),
            (is_link, _) => (folder, is_link || is_behind_link),
        };
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                entries.push((entry.path(), is_behind_link));
            }
        }
        entries.sort();
        Ok(entries)
    }
}

fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// Whether a file that is too large to parse, or is not UTF-8, appears to hold one of `kinds`.
pub(crate) fn mentions(path: &Path, kinds: &[DocumentType]) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let mut window = Vec::new();
    while (&mut file).take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
        // Without its zero bytes, the ASCII in UTF-16 is ASCII.
        let text = String::from_utf8_lossy(&window).replace('\0', "");
        if kinds.iter().any(|it| text.contains(it.api_version) && text.contains(it.kind)) {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
    }
    Ok(false)
}
