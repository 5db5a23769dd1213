//! Reads through a provider's data sources, so that credentials work as they do for the provider.

use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, Instant};

use keelctl_plan::{Failure, digest};
use tokio::sync::Mutex;

use crate::folder::{self, Folder, Stamp};
use crate::spec::{self, Site};
use crate::tool::{Errors, Processes, Tofu};

/// Google's libraries hand out tokens with a few minutes left, at the least.
const TOKEN_REUSE: Duration = Duration::from_secs(120);
const LOCK_PATIENCE: Duration = Duration::from_secs(120);
const LOCK_PAUSE: Duration = Duration::from_millis(200);

pub struct Observer {
    processes: Processes,
    /// By folder, each with the time that it was fetched.
    tokens: Mutex<HashMap<String, (Instant, String)>>,
}

/// The lookup folder, ready and locked.
pub struct Lookup {
    tofu: Tofu,
    _lock: File,
}

impl Observer {
    pub fn new(processes: &Processes) -> Self {
        Self { processes: processes.clone(), tokens: Mutex::default() }
    }

    /// Its lock is brief and its own, so `status` works during an apply.
    pub async fn lookup(&self, folder: &Folder, site: &Site) -> Result<Lookup, Failure> {
        let tofu = Tofu::new(&self.processes, folder.join("lookup"))?;
        let asked = Instant::now();
        let lock = loop {
            match folder.try_lock("lookup.lock")? {
                Some(lock) => break lock,
                None if asked.elapsed() > LOCK_PATIENCE => return Err(folder.in_use()),
                None => tokio::time::sleep(LOCK_PAUSE).await,
            }
        };
        folder::write_files(&tofu.dir, &spec::lookup(site))?;
        folder::remove(&tofu.dir.join(folder::STATE))?;
        let stamp = Stamp::of_init(&tofu.dir);
        let wanted = digest([&*tofu.binary.to_string_lossy(), site.templates().provider], 16);
        if stamp.read() != wanted || !has_providers(&tofu) {
            tofu.init(&[]).await?;
            stamp.write(&wanted)?;
        }
        Ok(Lookup { tofu, _lock: lock })
    }

    pub(super) async fn google_token(
        &self,
        folder: &Folder,
        site: &Site,
    ) -> Result<String, Failure> {
        let known = self.tokens.lock().await.get(folder.name()).cloned();
        if let Some((_, token)) = known.filter(|(fetched, _)| fetched.elapsed() < TOKEN_REUSE) {
            return Ok(token);
        }
        let token = self.lookup(folder, site).await?.found(&[]).await?;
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
    pub(super) async fn found(&self, options: &[&str]) -> Result<String, Errors> {
        let outputs = self.tofu.look_up(options).await;
        // It holds credentials and is of no further use. The next lookup removes it if this fails.
        let _ = folder::remove(&self.tofu.dir.join(folder::STATE));
        Ok(outputs?.get("found").and_then(|it| it.value.as_str()).unwrap_or_default().to_owned())
    }
}
