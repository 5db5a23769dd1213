//! Fetching one artifact.

use keelctl_plan::with_causes;
use std::fs::File;
use std::io::Seek;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use prometheus_client::metrics::counter::Counter;
use reqwest::{StatusCode, Url};
use tokio::io::AsyncWriteExt;

use super::{Archive, digest};
use crate::Settings;
use crate::source::Artifact;

const LONGEST_DOWNLOAD: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Downloader {
    http: reqwest::Client,
    retries: usize,
    limit: u64,
    host: Option<String>,
    downloads: Counter,
}

enum Miss {
    /// Another attempt may do better.
    Passing(String),
    Lasting(String),
}

impl Downloader {
    pub(crate) fn new(http: reqwest::Client, settings: &Settings, downloads: Counter) -> Self {
        let (retries, limit) = (settings.download_retries, settings.largest_artifact);
        Self { http, retries, limit, host: settings.source_host.clone(), downloads }
    }

    /// Nothing of it is unpacked before its digest is checked.
    pub(super) async fn get(&self, artifact: &Artifact) -> Result<Archive, String> {
        let url =
            self.url(&artifact.url).ok_or_else(|| format!("`{}` is not a URL", artifact.url))?;
        let backoff = ExponentialBuilder::new()
            .with_max_delay(Duration::from_secs(30))
            .with_max_times(self.retries);
        let attempts = (|| self.download(url.clone())).retry(backoff).when(|miss| match miss {
            Miss::Passing(why) => {
                tracing::warn!(revision = artifact.revision, "cannot download an artifact: {why}");
                true
            }
            Miss::Lasting(_) => false,
        });
        let mut file = attempts.await.map_err(|(Miss::Passing(why) | Miss::Lasting(why))| why)?;
        self.downloads.inc();
        let (advertised, limit) = (artifact.digest.clone(), self.limit);
        let unpacked = tokio::task::spawn_blocking(move || {
            file.rewind()?;
            digest::verify(&advertised, &file)?;
            file.rewind()?;
            Archive::unpack(&file, limit)
        });
        unpacked
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| with_causes(&error))
    }

    fn url(&self, text: &str) -> Option<Url> {
        let url = Url::parse(text).ok()?;
        let Some(host) = &self.host else { return Some(url) };
        let mut moved = Url::parse(&format!("{}://{host}", url.scheme())).ok()?;
        moved.set_path(url.path());
        Some(moved)
    }

    async fn download(&self, url: Url) -> Result<File, Miss> {
        let lost = |error: reqwest::Error| Miss::Passing(with_causes(&error));
        let no_room =
            |error| Miss::Lasting(format!("cannot write to the temporary folder: {error}"));
        let mut reply = self.http.get(url).timeout(LONGEST_DOWNLOAD).send().await.map_err(lost)?;
        let status = reply.status();
        if status != StatusCode::OK {
            let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            let why = format!("{} answers {status}", reply.url());
            return Err(if is_passing { Miss::Passing(why) } else { Miss::Lasting(why) });
        }
        let mut file = tokio::fs::File::from_std(tempfile::tempfile().map_err(no_room)?);
        let mut size = 0;
        while let Some(chunk) = reply.chunk().await.map_err(lost)? {
            size += chunk.len() as u64;
            if size > self.limit {
                let why = format!("it is over {} bytes (--max-artifact-size)", self.limit);
                return Err(Miss::Lasting(why));
            }
            file.write_all(&chunk).await.map_err(no_room)?;
        }
        file.flush().await.map_err(no_room)?;
        Ok(file.into_std().await)
    }
}
