//! Adds a cluster to the user's kubeconfig and loses nothing there.
//!
//! The file is edited as text, so comments, order and quoting stay. Before the result replaces
//! the file it is parsed again and compared with what the merge should give.
//!
//! This crate is internal to keelctl: its interface may change in any release.

#![warn(missing_docs)]

mod emit;
mod entry;
mod error;
mod file;
mod lock;
mod splice;
mod tree;

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub use entry::{Credentials, Entry};
pub use error::{Cause, Error};

/// The file that kubectl would write: the first in `KUBECONFIG` that exists, else the last one
/// listed there, else `~/.kube/config`.
pub fn default_path() -> Option<PathBuf> {
    env::var_os("KUBECONFIG")
        .and_then(|list| pick_from_list(&list))
        .or_else(|| Some(env::home_dir()?.join(".kube").join("config")))
}

fn pick_from_list(list: &OsStr) -> Option<PathBuf> {
    let paths: Vec<_> =
        env::split_paths(list).filter(|path| !path.as_os_str().is_empty()).collect();
    paths.iter().find(|path| path.exists()).or(paths.last()).cloned()
}

/// Adds or updates the entry's cluster, user and context in the file at `path`, atomically.
///
/// It blocks for up to five seconds while another program holds kubectl's lock. On any error the
/// file is as it was.
pub fn merge(path: &Path, entry: &Entry, make_current: bool) -> Result<(), Error> {
    merge_file(path, entry, make_current).map_err(|cause| Error { path: path.to_owned(), cause })
}

fn merge_file(path: &Path, entry: &Entry, make_current: bool) -> Result<(), Cause> {
    let target = file::prepare(path)?;
    let _lock = lock::Lock::take(path, lock::PATIENCE)?;
    let before = file::read(&target)?;
    let text = before.trim_start_matches('\u{feff}');
    let byte_order_mark = &before[..before.len() - text.len()];
    match merge_text(text, entry, make_current)? {
        Some(merged) => file::replace(&target, &format!("{byte_order_mark}{merged}")),
        None => Ok(()),
    }
}

/// The new text, or `None` if the entry is there already.
fn merge_text(text: &str, entry: &Entry, make_current: bool) -> Result<Option<String>, Cause> {
    let root = tree::parse(text)?;
    let before = root.value();
    let mut wanted = before.clone();
    entry.merge_into(&mut wanted, make_current)?;
    if wanted == before {
        return Ok(None);
    }
    splice::rewrite(text, &root, &wanted)
        .filter(|merged| tree::parse(merged).is_ok_and(|root| root.value() == wanted))
        .map(Some)
        .ok_or(Cause::CannotEditSafely)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_existing_file_is_picked_or_else_the_last() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|name| folder.path().join(name));
        let list = env::join_paths([&a, &b, &c, &PathBuf::new()]).unwrap();
        assert_eq!(pick_from_list(&list), Some(c));
        std::fs::write(&b, "").unwrap();
        assert_eq!(pick_from_list(&list), Some(b));
        assert_eq!(pick_from_list(OsStr::new("")), None);
    }
}
