//! Keeps the world in a folder between runs.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::options::StartError;
use crate::world::World;

const VERSION: u32 = 2;
const FILE: &str = "world.json";

#[derive(Serialize, Deserialize)]
struct Saved<W> {
    version: u32,
    world: W,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

pub struct Store {
    dir: PathBuf,
    /// A file of its own, since each save replaces the state file.
    _lock: File,
}

impl Store {
    pub fn open(dir: PathBuf) -> Result<Store, StartError> {
        let unusable = |source| StartError::StateDir { dir: dir.clone(), source };
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).map_err(unusable)?;
        let lock = File::create(dir.join("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Store { dir, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StartError::Locked { dir }),
            Err(TryLockError::Error(source)) => Err(unusable(source)),
        }
    }

    pub fn load(&self) -> Result<Option<World>, StartError> {
        let bad = |problem| StartError::State { dir: self.dir.clone(), problem };
        let unreadable = |error: &dyn std::fmt::Display| bad(format!("cannot be read ({error})"));
        let bytes = match std::fs::read(self.dir.join(FILE)) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(unreadable(&error)),
        };
        let header: Header = serde_json::from_slice(&bytes).map_err(|e| unreadable(&e))?;
        if header.version != VERSION {
            let age = if header.version > VERSION { "a newer" } else { "an older" };
            return Err(bad(format!("was written by {age} keelctl")));
        }
        let saved: Saved<World> = serde_json::from_slice(&bytes).map_err(|e| unreadable(&e))?;
        Ok(Some(saved.world))
    }

    /// Atomic against a killed process. It is scratch state, so not worth a sync to disk.
    pub fn save(&self, world: &World) -> io::Result<()> {
        let bytes = serde_json::to_vec(&Saved { version: VERSION, world })?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(&bytes)?;
        file.persist(self.dir.join(FILE))?;
        Ok(())
    }
}
