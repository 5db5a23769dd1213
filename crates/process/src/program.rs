//! Finding the user's copy of a program.

use std::env;
use std::path::{Path, PathBuf};

use keelctl_plan::Failure;

/// A program that keelctl runs, and does not bring.
pub struct Program {
    /// The environment variable that may name it.
    pub variable: &'static str,
    /// What it may be called on `PATH`, in the order of preference.
    pub names: &'static [&'static str],
    /// What to say if it is not there.
    pub missing: &'static str,
    /// How to install it.
    pub hint: &'static str,
}

fn on_path(name: &Path) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|it| it.join(name)).find(|it| it.is_file())
}

impl Program {
    /// The one that the variable names, or else the first on `PATH`.
    pub fn find(&self) -> Result<PathBuf, Failure> {
        let named = env::var_os(self.variable).filter(|name| !name.is_empty()).map(PathBuf::from);
        let found = match named {
            Some(path) if path.components().count() > 1 && path.is_file() => Ok(path),
            Some(name) => on_path(&name).ok_or_else(|| {
                format!("{} names {}, which is not there", self.variable, name.display())
            }),
            None => (self.names.iter().find_map(|name| on_path(Path::new(name))))
                .ok_or_else(|| self.missing.to_owned()),
        };
        found.map_err(|message| Failure::new(message).hint(self.hint))
    }
}
