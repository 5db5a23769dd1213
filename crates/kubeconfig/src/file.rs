//! Reads and atomically replaces a file, keeping its mode, its owner and the links to it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{self, Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Cause;

/// Room for thousands of clusters with their certificates.
pub(crate) const MAX_BYTES: usize = 32 << 20;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The file that `path` leads to, which need not exist. Its folder is made.
pub(crate) fn prepare(path: &Path) -> Result<PathBuf, Cause> {
    let mut target = path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let folder = target.parent().ok_or(Cause::NotAFile)?;
        match unless_absent(fs::symlink_metadata(&target))? {
            Some(found) if found.is_symlink() => target = folder.join(fs::read_link(&target)?),
            Some(found) if found.is_file() => return Ok(target),
            Some(_) => break,
            None => {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                return Ok(target);
            }
        }
    }
    Err(Cause::NotAFile)
}

/// The file's text. An absent file is empty.
pub(crate) fn read(target: &Path) -> Result<String, Cause> {
    let mut bytes = Vec::new();
    if let Some(file) = unless_absent(File::open(target))? {
        file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() > MAX_BYTES {
        return Err(Cause::TooLarge);
    }
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(Cause::NotText)
}

pub(crate) fn replace(target: &Path, text: &str) -> Result<(), Cause> {
    // A temporary file starts with mode 0600, which is right for a new kubeconfig.
    let mut new = NamedTempFile::new_in(target.parent().ok_or(Cause::NotAFile)?)?;
    if let Some(old) = unless_absent(fs::metadata(target))? {
        if old.permissions().readonly() {
            return Err(Cause::ReadOnly);
        }
        // Under sudo the user would otherwise lose access to their own file.
        let created = new.as_file().metadata()?;
        if (created.uid(), created.gid()) != (old.uid(), old.gid()) {
            fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(target).map_err(|failure| failure.error)?;
    Ok(())
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
