//! Where a stack's files are: on disk, or in a source that the controller has fetched.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

/// A file that a path leads to.
#[derive(Clone, Debug)]
pub struct Member {
    /// Where it is.
    pub path: PathBuf,
    /// Whether anyone may run it. Git keeps no more of a mode, and the rest depends on the umask.
    pub is_executable: bool,
    /// Its length.
    pub size: u64,
}

/// A tree of files. Each error completes the sentence "The path …".
pub trait Files: Send + Sync {
    /// The folder that no path may leave, if there is one.
    fn root(&self) -> Option<&Path>;

    /// The file at `path`, or else all that are under it, in any order.
    fn list(&self, path: &Path) -> Result<Vec<Member>, String>;

    /// The content of a file that [`Files::list`] gave.
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>>;

    /// The text of a file.
    fn text(&self, path: &Path) -> Result<String, String>;

    /// Where `written` leads from `folder`.
    fn join(&self, folder: &Path, written: &Path) -> Result<PathBuf, String> {
        let Some(root) = self.root() else { return Ok(plain(&folder.join(written))) };
        let inside = folder.strip_prefix(root).ok().filter(|_| written.is_relative());
        let inside = inside.and_then(|it| path_in_source(&it.join(written)));
        inside.map(|it| root.join(it)).ok_or_else(|| "is outside the source".to_owned())
    }
}

/// `path` from a source's root, with no `.` or `..`. `None` if it leads out of the source.
pub fn path_in_source(path: &Path) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir if !inside.pop() => return None,
            _ => {}
        }
    }
    Some(inside)
}

/// `path` from a source's root, as Flux reads it: a `..` at the root stays there.
pub fn rooted(path: &Path) -> PathBuf {
    path.components()
        .fold(PathBuf::new(), |so_far, part| path_in_source(&so_far.join(part)).unwrap_or_default())
}

/// `path` with no `.` in it.
pub(crate) fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

/// This machine's files.
pub(crate) struct Disk {
    /// The checkout that stands for a Flux source. Only what the controller would get is read then.
    pub(crate) root: Option<PathBuf>,
}

fn unreadable(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "does not exist".to_owned(),
        _ => format!("cannot be read: {error}"),
    }
}

/// The empty path is the working folder.
fn real(path: &Path) -> Result<PathBuf, String> {
    fs::canonicalize(Path::new(".").join(path)).map_err(|error| unreadable(&error))
}

impl Disk {
    fn refuse_links(&self, path: &Path) -> Result<(), String> {
        let Some(root) = &self.root else { return Ok(()) };
        let direct = real(root)?.join(path.strip_prefix(root).unwrap_or(path));
        match real(path)? == direct {
            true => Ok(()),
            false => Err("leads through a link, and Flux leaves links out of a source".to_owned()),
        }
    }
}

impl Files for Disk {
    fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    fn list(&self, path: &Path) -> Result<Vec<Member>, String> {
        self.refuse_links(path)?;
        let (start, mut members) = (real(path)?, Vec::new());
        let walk = WalkDir::new(&start).follow_links(self.root.is_none()).into_iter();
        // No two checkouts have the same `.git`.
        for entry in walk.filter_entry(|it| it.depth() == 0 || it.file_name() != ".git") {
            let entry = entry.map_err(|error| format!("cannot be read: {error}"))?;
            let inside = entry.path().strip_prefix(&start).unwrap_or(entry.path());
            let path = if entry.depth() == 0 { path.to_owned() } else { path.join(inside) };
            let found = entry.metadata().map_err(|error| format!("cannot be read: {error}"))?;
            if found.is_file() {
                let is_executable = found.permissions().mode() & 0o111 != 0;
                members.push(Member { path, is_executable, size: found.len() });
            } else if found.is_symlink() {
                let link = inside.display();
                return Err(format!(
                    "holds the link {link}, and Flux leaves links out of a source"
                ));
            } else if !found.is_dir() {
                return Err(format!("leads to {}, which is not a regular file", path.display()));
            }
        }
        Ok(members)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(fs::File::open(path)?))
    }

    fn text(&self, path: &Path) -> Result<String, String> {
        self.refuse_links(path)?;
        if !real(path)?.is_file() {
            return Err("is not a regular file".to_owned());
        }
        keelctl_manifest::read_text(path).map_err(|it| format!("cannot be used: {}", it.message()))
    }
}
