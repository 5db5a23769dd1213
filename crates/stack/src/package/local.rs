//! A local file or folder, as the one object that it becomes in S3.
//!
//! It is named by the files' names, modes and bytes, not by the archive's. So a plan makes no
//! archive, and a newer compressor renames nothing. No file is ever held in memory.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipWriter};

use super::files::{Files, Member};

/// What a zip file holds without the extensions that not all of AWS reads.
const MOST_GIGABYTES: u64 = 4;

pub(crate) struct Local {
    files: Arc<dyn Files>,
    pub(crate) path: PathBuf,
    /// Each with its name in the archive, in the order of those.
    members: Vec<(String, Member)>,
    is_zipped: bool,
    pub(crate) digest: String,
}

struct Hashing<R>(R, Sha256);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(&buffer[..length]);
        Ok(length)
    }
}

fn is_zip(files: &dyn Files, path: &Path) -> bool {
    let mut start = [0; 4];
    files.open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok() && start == *b"PK\x03\x04"
}

impl Local {
    /// A folder is zipped. So is a file that is no zip yet, if its property `wants_zip`. The error
    /// completes the sentence "The path …".
    pub(crate) fn read(
        files: &Arc<dyn Files>,
        path: &Path,
        wants_zip: bool,
    ) -> Result<Self, String> {
        let listed = files.list(path)?;
        let is_file = matches!(&listed[..], [only] if only.path == path);
        if listed.is_empty() {
            return Err("is a folder with no files".to_owned());
        }
        if listed.iter().map(|it| it.size).sum::<u64>() >= MOST_GIGABYTES << 30 {
            return Err(format!("holds over {MOST_GIGABYTES} GB, the most that keelctl packages"));
        }
        let folder = path.parent().filter(|_| is_file).unwrap_or(path);
        let named = |member: Member| {
            let name = member.path.strip_prefix(folder).ok().and_then(Path::to_str);
            let name = name.ok_or("holds a file whose name is not UTF-8")?.to_owned();
            Ok((name, member))
        };
        let mut members = listed.into_iter().map(named).collect::<Result<Vec<_>, String>>()?;
        members.sort_by(|a, b| a.0.cmp(&b.0));
        let is_zipped = !is_file || (wants_zip && !is_zip(&**files, path));
        let (files, path) = (files.clone(), path.to_owned());
        let local = Self { files, path, members, is_zipped, digest: String::new() };
        let digest = local.pass(|_, _, content| io::copy(content, &mut io::sink()));
        Ok(Self { digest: digest.map_err(|error| format!("cannot be read: {error}"))?, ..local })
    }

    /// Has `take` read each file, and gives the digest of what it read.
    fn pass(
        &self,
        mut take: impl FnMut(&str, &Member, &mut dyn Read) -> io::Result<u64>,
    ) -> io::Result<String> {
        let mut whole = Sha256::new();
        for (name, member) in &self.members {
            let named = |error| io::Error::other(format!("{}: {error}", member.path.display()));
            let mut content = Hashing(self.files.open(&member.path).map_err(named)?, Sha256::new());
            take(name, member, &mut content)?;
            if self.is_zipped {
                whole.update(name);
                whole.update([0, member.is_executable.into()]);
            }
            whole.update(content.1.finalize());
        }
        Ok(hex::encode(whole.finalize()))
    }

    /// The last part of its key. Glue, for one, goes by a script's extension.
    pub(crate) fn name(&self) -> String {
        let own = self.path.extension().and_then(|it| it.to_str());
        let own = own.filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        match if self.is_zipped { Some("zip") } else { own } {
            Some(extension) => format!("{}.{extension}", self.digest),
            None => self.digest.clone(),
        }
    }

    /// Writes the object. It fails if the files are no longer those that it is named after.
    pub(crate) fn write(&self, mut out: impl Write + Seek) -> io::Result<()> {
        let digest = if self.is_zipped {
            let mut zip = ZipWriter::new(&mut out);
            let digest = self.pass(|name, member, content| {
                let mode = if member.is_executable { 0o755 } else { 0o644 };
                let options = SimpleFileOptions::default().last_modified_time(DateTime::default());
                zip.start_file(name, options.unix_permissions(mode))?;
                io::copy(content, &mut zip)
            })?;
            zip.finish()?;
            digest
        } else {
            self.pass(|_, _, content| io::copy(content, &mut out))?
        };
        if digest != self.digest {
            return Err(io::Error::other("it has changed since it was read for the plan"));
        }
        out.flush()
    }
}
