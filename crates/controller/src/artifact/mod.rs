//! Sources' artifacts, each fetched once for all the stacks that use it.

mod archive;
mod digest;
mod download;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::time::Instant;

pub(crate) use self::archive::Archive;
pub(crate) use self::download::Downloader;
use crate::source::{Artifact, SourceKey};

/// So that many stacks' retries make one attempt between them.
const FAILURE_LASTS: Duration = Duration::from_secs(2);

type Fetch = Shared<BoxFuture<'static, Result<Arc<Archive>, (String, Instant)>>>;

pub(crate) struct Artifacts {
    downloader: Arc<Downloader>,
    /// By source, not by digest: knowing a digest must not open another namespace's artifact.
    fetches: Mutex<HashMap<SourceKey, (Artifact, Fetch)>>,
}

impl Artifacts {
    pub(crate) fn new(downloader: Downloader) -> Self {
        Self { downloader: Arc::new(downloader), fetches: Mutex::default() }
    }

    pub(crate) async fn get(
        &self,
        source: &SourceKey,
        artifact: &Artifact,
    ) -> Result<Arc<Archive>, String> {
        self.fetch(source, artifact).await.map_err(|(why, _)| why)
    }

    fn fetch(&self, source: &SourceKey, artifact: &Artifact) -> Fetch {
        let mut fetches = self.fetches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, fetch)) = fetches.get(source).filter(|(known, _)| known == artifact)
            && !matches!(fetch.peek(), Some(Err((_, at))) if at.elapsed() > FAILURE_LASTS)
        {
            return fetch.clone();
        }
        let (downloader, wanted) = (self.downloader.clone(), artifact.clone());
        let fetch = async move {
            downloader.get(&wanted).await.map(Arc::new).map_err(|why| (why, Instant::now()))
        };
        let fetch = fetch.boxed().shared();
        fetches.insert(source.clone(), (artifact.clone(), fetch.clone()));
        fetch
    }

    /// Frees what is kept for a source, unless that is its `current` artifact.
    pub(crate) fn forget(&self, source: &SourceKey, current: Option<&Artifact>) {
        let mut fetches = self.fetches.lock().unwrap_or_else(PoisonError::into_inner);
        if fetches.get(source).is_some_and(|(known, _)| Some(known) != current) {
            fetches.remove(source);
        }
    }
}
