//! Writing a saved plan, and reading one of any released format.

use std::io::{Read, Write};
use std::path::Path;

use keelctl_plan::Failure;
use serde::Serialize;

use super::format_1::{self, Sent};
use super::format_2::{self, Bundle, Header, KIND};
use crate::Error;

const LARGEST_MIB: u64 = 64;

/// Whether saving a plan at `path` would overwrite a manifest or a template.
pub(super) fn is_other_document(path: &Path) -> bool {
    let text = path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten();
    text.is_some_and(|it| {
        !it.contains(KIND) && ["apiVersion", "Resources"].iter().any(|key| it.contains(key))
    })
}

/// Writes a plan to a file that only its owner can read.
pub(super) fn write(plan: &impl Serialize, path: &Path) -> Result<(), Error> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut temporary = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
        temporary.write_all(&serde_json::to_vec_pretty(plan)?)?;
        temporary.persist(path).map(drop).map_err(Into::into)
    };
    write().map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

/// Each environment's plan in the current format. One of format 1 comes with what its steps were to send.
pub(super) fn read(path: &Path) -> Result<Vec<(format_2::File, Option<Sent>)>, Error> {
    let (name, most, mut bytes) = (path.display(), LARGEST_MIB << 20, Vec::new());
    std::fs::File::open(path)
        .and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
    if bytes.len() as u64 > most {
        let message = format!("{name} is over {LARGEST_MIB} MiB, the limit for a saved plan");
        return Err(Error::new(message));
    }
    let header = serde_json::from_slice::<Header>(&bytes).ok().filter(|it| it.kind == KIND);
    let read = match header.map(|it| it.format_version) {
        None | Some(0) => {
            return Err(Failure::new(format!("{name} is not a saved plan"))
                .hint("`keelctl plan --out FILE` writes one.")
                .into());
        }
        Some(1) => serde_json::from_slice(&bytes)
            .map(format_1::File::upgraded)
            .map(|(file, sent)| vec![(file, Some(sent))]),
        Some(2) => serde_json::from_slice(&bytes).and_then(|Bundle { plans, .. }| match plans {
            Some(plans) => Ok(plans.into_iter().map(|file| (file, None)).collect()),
            None => serde_json::from_slice(&bytes).map(|file| vec![(file, None)]),
        }),
        Some(_) => return Err(Error::new(format!("{name} was saved by a newer keelctl"))),
    };
    read.map_err(|error| Error::new(format!("{name} is damaged at line {}", error.line())))
}
