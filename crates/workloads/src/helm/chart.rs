//! Where a chart comes from.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use keelctl_plan::digest;
use walkdir::WalkDir;

/// Helm itself takes no chart above 100 MiB.
const MOST_BYTES: u64 = 100 << 20;
const MOST_FILES: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Chart {
    /// A name in a repository, an `oci://` reference, or the URL of a package.
    Remote { reference: String, repo: Option<String>, version: Option<String> },
    /// A folder or a package, with a hash of its contents.
    Local { path: PathBuf, digest: String },
}

pub fn is_same_version(a: &str, b: &str) -> bool {
    a.trim_start_matches('v') == b.trim_start_matches('v')
}

/// The three numbers of an exact version. `None` for a range.
pub fn version_numbers(version: &str) -> Option<[u64; 3]> {
    let core = version.trim_start_matches('v').split(['-', '+']).next()?;
    let numbers: Option<Vec<u64>> = core.split('.').map(|it| it.parse().ok()).collect();
    numbers.filter(|_| !version.contains([' ', ',', '|']))?.try_into().ok()
}

impl Chart {
    pub fn local(path: PathBuf) -> io::Result<Self> {
        Ok(Self::Local { digest: digest_of(&path)?, path })
    }

    /// Whether a release with the chart of this name and version has it, as far as those can tell.
    pub fn is_named(&self, name: &str, its_version: &str) -> bool {
        matches!(self, Self::Remote { reference, version: Some(version), .. }
            if reference.rsplit('/').next() == Some(name) && is_same_version(version, its_version))
    }

    /// What a release's record holds to say that this source gave the chart of this name and version.
    pub fn fingerprint(&self, name: &str, its_version: &str) -> String {
        let source = match self {
            Self::Remote { reference, version, .. } => {
                [reference.as_str(), version.as_deref().unwrap_or_default()]
            }
            Self::Local { digest, .. } => [digest.as_str(), ""],
        };
        digest(source.into_iter().chain([name, its_version]), 32)
    }
}

/// Hidden files are left out, so that a checkout's or an editor's own make no new revision.
fn digest_of(root: &Path) -> io::Result<String> {
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        entry.depth() == 0 || !name.starts_with(b".") || name == b".helmignore"
    };
    let (mut parts, mut room) = (Vec::new(), MOST_BYTES);
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    for (seen, entry) in walk.filter_entry(is_shown).enumerate() {
        let (entry, mut content) = (entry?, Vec::new());
        if entry.file_type().is_file() {
            room -= fs::File::open(entry.path())?.take(room).read_to_end(&mut content)? as u64;
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
            parts.push(digest([name.as_os_str().as_encoded_bytes(), &content], 64));
        }
        if room == 0 || seen > MOST_FILES {
            return Err(io::Error::other(format!("it has over 100 MiB or {MOST_FILES} files")));
        }
    }
    Ok(digest(parts, 64))
}
