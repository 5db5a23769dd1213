//! kubectl's lock: a file beside the kubeconfig that exists while someone writes.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::Cause;

pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Held until dropped.
pub(crate) struct Lock(PathBuf);

impl Lock {
    pub fn take(kubeconfig: &Path, patience: Duration) -> Result<Self, Cause> {
        let path = kubeconfig.with_added_extension("lock");
        let deadline = Instant::now() + patience;
        loop {
            match File::create_new(&path) {
                Ok(_) => return Ok(Self(path)),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
                Err(_) if Instant::now() >= deadline => return Err(Cause::Locked(path)),
                Err(_) => thread::sleep(RETRY_INTERVAL),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, the next writer's error names the file to delete.
        let _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_lock_is_named_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let kubeconfig = folder.path().join("config.yaml");
        let held = Lock::take(&kubeconfig, PATIENCE).unwrap();
        let error = Lock::take(&kubeconfig, RETRY_INTERVAL).err().unwrap();
        assert!(error.to_string().contains("config.yaml.lock"), "{error}");
        assert!(held.0.exists());
        drop(held);
        assert!(Lock::take(&kubeconfig, Duration::ZERO).is_ok());
    }
}
