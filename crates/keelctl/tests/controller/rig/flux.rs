//! The HTTP side of Flux: it serves artifacts and takes events.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::routing::post;
use axum::{Json, Router};
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;

pub struct Flux {
    pub url: String,
    record: Arc<Mutex<Record>>,
    _runtime: Runtime,
}

#[derive(Default)]
pub struct Record {
    pub artifacts: HashMap<String, Vec<u8>>,
    pub downloads: usize,
    /// How many more downloads get a 503.
    pub outages: usize,
    pub events: Vec<Value>,
}

type Shared = State<Arc<Mutex<Record>>>;

impl Flux {
    pub fn serve() -> Self {
        let event = async |State(record): Shared, Json(event): Json<Value>| {
            record.lock().unwrap().events.push(event);
            StatusCode::ACCEPTED
        };
        let artifact = async |State(record): Shared, uri: Uri| {
            let mut record = record.lock().unwrap();
            record.downloads += 1;
            if let Some(left) = record.outages.checked_sub(1) {
                record.outages = left;
                return Err(StatusCode::SERVICE_UNAVAILABLE);
            }
            record.artifacts.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
        };
        let (record, runtime) = (Arc::<Mutex<Record>>::default(), Runtime::new().unwrap());
        let routes = Router::new().route("/", post(event)).fallback(artifact);
        let socket = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        runtime.spawn(axum::serve(socket, routes.with_state(record.clone())).into_future());
        Self { url, record, _runtime: runtime }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// Serves `files` as revision `main@sha1:N`, and gives a source's `status.artifact`.
    pub fn pack(&self, files: &[(&str, &str)]) -> Value {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            tar.append_data(&mut header, name, text.as_bytes()).unwrap();
        }
        let packed = tar.into_inner().unwrap().finish().unwrap();
        let number = self.record().artifacts.len() + 1;
        let path = format!("/{number}.tar.gz");
        let artifact = json!({
            "url": format!("{}{path}", self.url), "path": path, "revision": format!("main@sha1:{number}"),
            "digest": format!("sha256:{}", hex::encode(Sha256::digest(&packed))),
            "lastUpdateTime": "2026-01-01T00:00:00Z",
        });
        self.record().artifacts.insert(path, packed);
        artifact
    }
}
