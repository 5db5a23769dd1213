//! Reads through a provider's data sources, so that credentials work as they do for the provider.

use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, Instant};

use keelctl_plan::{Failure, Pace, digest};
use tokio::sync::Mutex;

use crate::cluster_id::ClusterId;
use crate::folder::{self, Folder, Stamp};
use crate::root;
use crate::tool::{Processes, Tofu, TofuError};

/// Google's libraries hand out tokens with a few minutes left, at the least.
const TOKEN_REUSE: Duration = Duration::from_secs(120);
const LOCK_PATIENCE: Duration = Duration::from_secs(120);

/// Reads GKE and AKS clusters.
#[derive(Default)]
pub struct Observer {
    /// Every tofu that the engine runs, for a lookup or not.
    pub processes: Processes,
    /// By folder, each with the time that it was fetched.
    tokens: Mutex<HashMap<String, (Instant, String)>>,
}

/// The lookup folder, ready and locked.
pub struct Lookup {
    tofu: Tofu,
    _lock: File,
}

impl Observer {
    /// Sets up the lookup folder. It has a lock of its own, so that `status` works during an apply.
    pub async fn lookup(&self, folder: &Folder, id: &ClusterId) -> Result<Lookup, Failure> {
        let tofu = Tofu::new(&self.processes, folder.join("lookup"))?;
        let try_lock = |waited| async move {
            match folder.try_lock("lookup.lock")? {
                None if waited > LOCK_PATIENCE => Err(folder.in_use()),
                lock => Ok(lock),
            }
        };
        let lock = Pace::brisk().poll(try_lock).await?;
        folder::write_files(&tofu.dir, &root::lookup(id))?;
        folder::remove(&tofu.dir.join(folder::STATE))?;
        let stamp = Stamp::of_init(&tofu.dir);
        let wanted = digest([&*tofu.binary.to_string_lossy(), root::templates(id).provider], 16);
        if stamp.read() != wanted || !has_providers(&tofu) {
            tofu.init(&[]).await?;
            stamp.write(&wanted)?;
        }
        Ok(Lookup { tofu, _lock: lock })
    }

    pub(super) async fn google_token(
        &self,
        folder: &Folder,
        id: &ClusterId,
    ) -> Result<String, Failure> {
        let known = self.tokens.lock().await.get(folder.name()).cloned();
        if let Some((_, token)) = known.filter(|(fetched, _)| fetched.elapsed() < TOKEN_REUSE) {
            return Ok(token);
        }
        let token = self.lookup(folder, id).await?.found(&[]).await?;
        self.tokens.lock().await.insert(folder.name().to_owned(), (Instant::now(), token.clone()));
        Ok(token)
    }
}

/// Providers may be links into a cache that has been cleared since.
fn has_providers(tofu: &Tofu) -> bool {
    let mut walk =
        walkdir::WalkDir::new(tofu.dir.join(".terraform/providers")).follow_links(true).into_iter();
    walk.any(|entry| {
        entry.is_ok_and(|it| it.file_name().to_string_lossy().starts_with("terraform-provider-"))
    })
}

impl Lookup {
    /// The module's one output.
    pub(super) async fn found(&self, options: &[&str]) -> Result<String, TofuError> {
        let outputs = self.tofu.look_up(options).await;
        // It holds credentials and is of no further use. The next lookup removes it if this fails.
        let _ = folder::remove(&self.tofu.dir.join(folder::STATE));
        Ok(outputs?.get("found").and_then(|it| it.value.as_str()).unwrap_or_default().to_owned())
    }
}
