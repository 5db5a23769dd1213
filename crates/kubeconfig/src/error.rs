//! Why a kubeconfig was left as it was. No message quotes the file, which holds secrets.

use std::io;
use std::path::PathBuf;

/// A merge that failed and changed nothing.
#[derive(Debug, thiserror::Error)]
#[error("cannot update the kubeconfig {path:?}: {cause}")]
pub struct Error {
    /// The file, as it was named.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: Cause,
}

/// The reason for an [`Error`].
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// kubectl's lock file did not go away.
    #[error("it is locked; if no other program is writing it, delete {0:?}")]
    Locked(PathBuf),
    /// The path is a folder, a device or a loop of links.
    #[error("it is not a regular file")]
    NotAFile,
    /// The file's mode allows no writing.
    #[error("it is read-only")]
    ReadOnly,
    /// The file, with its aliases written out, is past the limit.
    #[error("it holds more than {} MB", crate::file::MAX_BYTES >> 20)]
    TooLarge,
    /// The file's bytes are not text.
    #[error("it is not valid UTF-8 text")]
    NotText,
    /// The file does not parse.
    #[error("line {line} {problem}; correct it or choose another file")]
    Syntax {
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        problem: &'static str,
    },
    /// The file parses, but not as a kubeconfig. This says what was expected.
    #[error("it is not a kubeconfig: {0}")]
    NotAKubeconfig(String),
    /// The edit would have changed something else too.
    #[error(
        "the entry cannot be written without changing something else in it, such as a value \
         shared through a YAML anchor; choose another file"
    )]
    CannotEditSafely,
}
