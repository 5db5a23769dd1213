//! Reading the text of a file, within a size limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use crate::Problem;
use crate::location::Source;
use crate::text::printable;

const MAX_MEGABYTES: usize = 10;
pub(crate) const MAX_BYTES: usize = MAX_MEGABYTES << 20;

impl Source {
    pub fn from_file(path: &Path) -> Result<Arc<Self>, Problem> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        Self::from_reader(&name, file)
    }

    pub fn from_reader(name: &str, reader: impl Read) -> Result<Arc<Self>, Problem> {
        let mut bytes = Vec::new();
        let mut reader = reader.take(MAX_BYTES as u64 + 1);
        reader.read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
        if bytes.len() > MAX_BYTES {
            return Err(too_large(name));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Self::checked(name, &text),
            (_, _, true) => Err(not_text(name)),
        }
    }

    pub fn from_text(name: &str, text: &str) -> Result<Arc<Self>, Problem> {
        if text.len() > MAX_BYTES {
            return Err(too_large(name));
        }
        Self::checked(name, text.trim_start_matches('\u{feff}'))
    }

    fn checked(name: &str, text: &str) -> Result<Arc<Self>, Problem> {
        if text.contains('\0') {
            return Err(not_text(name));
        }
        Ok(Arc::new(Self { name: printable(name), text: text.to_owned() }))
    }
}

/// A file's text, decoded and limited in size like a manifest's.
pub fn read_text(path: &Path) -> Result<String, Problem> {
    Ok(Source::from_file(path)?.text.clone())
}

/// Refuses a pipe or a device, on which reading may wait for ever. It is for a path that a file
/// names: on the command line, a pipe is meant. A missing file is reported when it is opened.
pub fn require_regular_file(path: &Path) -> Result<(), Problem> {
    match path.metadata() {
        Ok(found) if !found.is_file() => {
            Err(Problem::new(format!("{} is not a regular file", path.display())))
        }
        _ => Ok(()),
    }
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Problem {
    Problem::new(format!("cannot read {name}: {error}"))
}

fn too_large(name: &str) -> Problem {
    Problem::new(format!("{name} is larger than {MAX_MEGABYTES} MB, the most that keelctl reads"))
}

fn not_text(name: &str) -> Problem {
    Problem::new(format!("{name} is not valid UTF-8 text")).help("save the file as UTF-8")
}
