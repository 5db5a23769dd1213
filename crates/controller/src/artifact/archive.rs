//! An artifact's files.
//!
//! They lie end to end in one temporary file with no name. No path of the archive's ever reaches the
//! file system, so none can lead anywhere, and a killed process leaves nothing behind.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use keelctl_stack::fields::{path_in_source, rooted};
use keelctl_stack::{Files, Member};

/// These two bound the index, which is in memory.
const MOST_FILES: usize = 100_000;
const LONGEST_PATH: usize = 1024;
/// CloudFormation takes no larger template.
const LARGEST_TEXT: u64 = 1 << 20;

pub(crate) struct Archive {
    content: File,
    files: BTreeMap<PathBuf, Entry>,
}

enum Entry {
    Kept { offset: u64, length: u64, is_executable: bool },
    Link,
}

impl Archive {
    /// Reads a gzipped tar that unpacks to at most `limit` bytes.
    pub(super) fn unpack(packed: impl Read, limit: u64) -> io::Result<Self> {
        let mut unpacked = GzDecoder::new(packed).take(limit.saturating_add(1));
        let archive = Self::index(&mut unpacked);
        if unpacked.limit() == 0 {
            return Err(io::Error::other(format!(
                "it unpacks to over {limit} bytes (--max-artifact-size)"
            )));
        }
        archive
    }

    fn index(tar: impl Read) -> io::Result<Self> {
        let (mut content, mut files, mut offset) = (tempfile::tempfile()?, BTreeMap::new(), 0);
        for entry in tar::Archive::new(tar).entries()? {
            let mut entry = entry?;
            if entry.path_bytes().len() > LONGEST_PATH {
                continue;
            }
            let name = entry.path()?.into_owned();
            let Some(path) = path_in_source(&name).filter(|_| name.is_relative()) else {
                return Err(io::Error::other(format!("its path {name:?} leads out of it")));
            };
            let kind = entry.header().entry_type();
            let found = match () {
                () if kind.is_symlink() || kind.is_hard_link() => Entry::Link,
                () if !kind.is_file() => continue,

                () => {
                    let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
                    let length = io::copy(&mut entry, &mut content)?;
                    offset += length;
                    Entry::Kept { offset: offset - length, length, is_executable }
                }
            };
            files.insert(path, found);
            if files.len() > MOST_FILES {
                return Err(io::Error::other(format!("it has over {MOST_FILES} files")));
            }
        }
        Ok(Self { content, files })
    }
}

/// One file's part of the whole.
struct Part<'a> {
    content: &'a File,
    rest: std::ops::Range<u64>,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = (self.rest.end - self.rest.start).min(buffer.len() as u64) as usize;
        let length = self.content.read_at(&mut buffer[..most], self.rest.start)?;
        self.rest.start += length as u64;
        Ok(length)
    }
}

const LINK: &str = "is or holds a link, and links are not followed";

impl Files for Archive {
    fn root(&self) -> Option<&Path> {
        Some(Path::new(""))
    }

    fn list(&self, start: &Path) -> Result<Vec<Member>, String> {
        let under = self.files.range(start.to_owned()..).take_while(|it| it.0.starts_with(start));
        let member = |(path, entry): (&PathBuf, &Entry)| match *entry {
            Entry::Kept { length, is_executable, .. } => {
                Ok(Member { path: path.clone(), is_executable, size: length })
            }
            Entry::Link => Err(LINK.to_owned()),
        };
        let members: Vec<_> = under.map(member).collect::<Result<_, _>>()?;
        if members.is_empty() { Err("does not exist".to_owned()) } else { Ok(members) }
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        match self.files.get(path) {
            Some(&Entry::Kept { offset, length, .. }) => {
                Ok(Box::new(Part { content: &self.content, rest: offset..offset + length }))
            }
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn text(&self, path: &Path) -> Result<String, String> {
        let missing =
            if path_in_source(path).is_some() { "does not exist" } else { "is outside the source" };
        let (path, mut bytes) = (rooted(path), Vec::new());
        match self.files.get(&path).ok_or(missing)? {
            Entry::Link => return Err(LINK.to_owned()),
            Entry::Kept { length, .. } if *length > LARGEST_TEXT => {
                return Err("is over the 1 MB that CloudFormation takes".to_owned());
            }
            Entry::Kept { .. } => {}
        }
        let read = self.open(&path).and_then(|mut it| it.read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot be read: {error}"))?;
        String::from_utf8(bytes).map_err(|_| "is not UTF-8 text".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;
    use tar::{EntryType, Header};

    use super::*;

    fn unpack(entries: &[(&str, EntryType, &[u8])], limit: u64) -> io::Result<Archive> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, kind, content) in entries {
            let mut header = Header::new_gnu();
            // The builder's own setter refuses the names that are to be tested.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(content.len() as u64);
            header.set_cksum();
            tar.append(&header, *content).unwrap();
        }
        Archive::unpack(&tar.into_inner().unwrap().finish().unwrap()[..], limit)
    }

    #[test]
    fn only_plain_files_inside_it_can_be_read() {
        let large = vec![b'x'; LARGEST_TEXT as usize + 1];
        let entries = [
            ("./", EntryType::Directory, &b""[..]),
            ("./a/one.yaml", EntryType::Regular, b"1"),
            ("large", EntryType::Regular, &large),
            ("link", EntryType::Symlink, b""),
            ("binary", EntryType::Regular, b"\xff"),
            ("two.yaml", EntryType::Regular, b"22"),
        ];
        let archive = unpack(&entries, 1 << 21).unwrap();
        let text = |path| archive.text(Path::new(path)).unwrap_or_else(|why| why);
        assert_eq!(
            [text("a/one.yaml"), text("/two.yaml"), text("./a/../two.yaml")],
            ["1", "22", "22"]
        );
        assert_eq!(
            [text("a"), text("a/../../two.yaml"), text("../three.yaml")],
            ["does not exist", "22", "is outside the source"]
        );
        assert!(text("large").contains("1 MB") && text("link").contains("link"));
        assert!(text("binary").contains("UTF-8"));
    }

    #[test]
    fn an_escaping_path_or_too_many_bytes_spoil_the_whole() {
        let why = |name, limit| {
            let entries = [(name, EntryType::Regular, &[0; 8192][..])];
            unpack(&entries, limit).err().unwrap().to_string()
        };
        for name in ["../x", "a/../../x", "/x"] {
            assert!(why(name, 1 << 20).contains("leads out"), "{name}");
        }
        assert!(why("x", 8000).contains("--max-artifact-size"));
    }
}
