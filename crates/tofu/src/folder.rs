//! One cluster's folder: private, versioned, and locked while in use.
//!
//! ```text
//! format              the version of this layout
//! terraform.tfstate   the state, unless there is a backend
//! main/               the root module
//! lookup/             data sources alone, under a lock of their own
//! plans/              the plan that this run is to apply, named by its hash
//! ```

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use keelctl_plan::{Failure, digest};
use serde_json::{Map, Value};

use crate::tool::State;

const FORMAT: &str = "1";
pub const STATE: &str = "terraform.tfstate";
/// A hash of the backend in which a module's resources were last seen.
pub const LAST_BACKEND: &str = "backend";
const SET_ASIDE: &str = "terraform.tfstate.unreadable-";
const PLAN_DIGITS: usize = 32;

/// File names and their contents.
pub type Files = Vec<(String, String)>;

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
}

/// Names the file in an I/O error.
pub fn at(path: &Path) -> impl Fn(io::Error) -> Failure + '_ {
    move |error| Failure::new(format!("cannot use {}: {error}", path.display()))
}

pub fn make_dir(path: &Path) -> Result<(), Failure> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))
}

/// Removes a file or a folder that need not exist.
pub fn remove(path: &Path) -> Result<(), Failure> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(path)(error)),
        _ => Ok(()),
    }
}

/// Makes `files` the only ones in `dir` that keelctl wrote.
pub fn write_files(dir: &Path, files: &Files) -> Result<(), Failure> {
    make_dir(dir)?;
    our_files(dir).try_for_each(|old| remove(&old))?;
    files.iter().try_for_each(|(name, text)| fs::write(dir.join(name), text).map_err(at(dir)))
}

/// The files in a root module whose names are keelctl's to use.
pub fn our_files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(dir).filter(|path| name_of(path).starts_with("keelctl_"))
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether the state in a cluster's folder lists anything.
pub fn has_local_resources(folder: &Path) -> bool {
    let bytes = fs::read(folder.join(STATE)).unwrap_or_default();
    serde_json::from_slice::<State>(&bytes).is_ok_and(|state| !state.is_empty())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

impl Folder {
    pub fn open(state_dir: &Path, name: &str) -> Result<Self, Failure> {
        if name.starts_with('.') || name.contains('/') || name.is_empty() {
            return Err(Failure::new(format!("`{name}` is not the name of a cluster's folder")));
        }
        let path = std::path::absolute(state_dir.join(name)).map_err(at(state_dir))?;
        make_dir(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o700)).map_err(at(&path))?;
        let marker = path.join("format");
        match fs::read_to_string(&marker).unwrap_or_default().trim() {
            FORMAT => {}
            "" => fs::write(&marker, format!("{FORMAT}\n")).map_err(at(&marker))?,
            _ => {
                let message =
                    format!("{} has a layout that this keelctl does not know", path.display());
                return Err(Failure::new(message).hint("Use a newer keelctl."));
            }
        }
        Ok(Self { path })
    }

    pub fn name(&self) -> &str {
        name_of(&self.path)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// A lock that lasts as long as the file, or `None` if someone else has it.
    pub fn try_lock(&self, name: &str) -> Result<Option<File>, Failure> {
        let path = self.join(name);
        let file = File::create(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at(&path)(error)),
        }
    }

    pub fn in_use(&self) -> Failure {
        Failure::new(format!("another keelctl is using {}", self.path.display()))
            .hint("Let it finish, then run this again.")
    }

    /// Renames a state that is not a JSON object. One that is encrypted, or too new, is whole.
    pub fn set_aside_unreadable_state(&self) -> Result<(), Failure> {
        let state = self.join(STATE);
        let bytes = match fs::read(&state) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.map_err(at(&state))?,
        };
        let is_state = |it: Map<String, Value>| {
            it.contains_key("version") || it.contains_key("encrypted_data")
        };
        if bytes.is_empty() || serde_json::from_slice(&bytes).is_ok_and(is_state) {
            return Ok(());
        }
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        fs::rename(&state, self.join(&format!("{SET_ASIDE}{now}"))).map_err(at(&state))
    }

    /// The state that was last set aside, until a new one is written.
    pub fn state_set_aside(&self) -> Option<PathBuf> {
        let has_state = fs::metadata(self.join(STATE)).is_ok_and(|it| it.len() > 0);
        entries(&self.path).filter(|path| !has_state && name_of(path).starts_with(SET_ASIDE)).max()
    }

    /// The folder of a cluster that has the same name but lives elsewhere, and has resources.
    pub fn namesake(&self) -> Option<PathBuf> {
        let stem = |path: &Path| name_of(path).rsplit_once('-').map(|(stem, _)| stem.to_owned());
        let has_resources =
            |path: &Path| path.join(LAST_BACKEND).exists() || has_local_resources(path);
        entries(self.path.parent()?)
            .find(|it| *it != self.path && stem(it) == stem(&self.path) && has_resources(it))
    }

    /// Where tofu writes the plan that it is making.
    pub fn draft_plan(&self) -> PathBuf {
        self.join("draft.tfplan")
    }

    /// Keeps the plan just made in place of any other, and returns its hash.
    pub fn keep_plan(&self) -> Result<String, Failure> {
        let (draft, plans) = (self.draft_plan(), self.join("plans"));
        let hash = digest([fs::read(&draft).map_err(at(&draft))?], PLAN_DIGITS);
        remove(&plans)?;
        make_dir(&plans)?;
        fs::rename(&draft, plans.join(&hash)).map_err(at(&draft))?;
        Ok(hash)
    }

    /// Takes out the plan of this hash, unless a later one has taken its place.
    pub fn take_plan(&self, hash: &str) -> Result<Option<PathBuf>, Failure> {
        let kept = self.join("plans").join(hash);
        if !kept.exists() {
            return Ok(None);
        }
        fs::rename(&kept, self.draft_plan()).map_err(at(&kept))?;
        Ok(Some(self.draft_plan()))
    }

    /// Tofu's plans hold secrets in the clear, even where a backend keeps the state.
    pub fn drop_plans(&self) -> Result<(), Failure> {
        remove(&self.join("plans")).and(remove(&self.draft_plan()))
    }
}

/// Records what a step such as `init` was last done for, so that it is not repeated.
pub struct Stamp(pub PathBuf);

impl Stamp {
    pub fn read(&self) -> String {
        fs::read_to_string(&self.0).unwrap_or_default()
    }

    pub fn write(&self, text: &str) -> Result<(), Failure> {
        fs::write(&self.0, text).map_err(at(&self.0))
    }

    /// The stamp of `init` in a module's folder.
    pub fn of_init(dir: &Path) -> Self {
        Self(dir.join(".terraform").join("keelctl-init"))
    }
}
