//! A chart repository and an OCI registry on loopback, which serve the packages in one folder.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use sha2::{Digest, Sha256};

const CONFIG: &[u8] = br#"{"apiVersion": "v2", "name": "chart", "version": "0.0.0"}"#;
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Repository {
    pub address: String,
    requests: Arc<AtomicUsize>,
}

impl Repository {
    pub fn serve(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, requests) =
            (listener.local_addr().unwrap().to_string(), Arc::<AtomicUsize>::default());
        let counter = requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                counter.fetch_add(1, Ordering::Relaxed);
                answer(stream, &folder);
            }
        });
        Self { address, requests }
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn manifest_of(package: &[u8]) -> Vec<u8> {
    let blob = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest(bytes), "size": bytes.len()});
    let layers = [blob("chart.content.v1.tar+gzip", package)];
    json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": blob("config.v1+json", CONFIG), "layers": layers})
        .to_string()
        .into()
}

fn content(path: &str, folder: &Path) -> Option<Vec<u8>> {
    let packages = || fs::read_dir(folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
    match path.rsplit('/').collect::<Vec<_>>()[..] {
        [id, "blobs", ..] => packages().chain([CONFIG.into()]).find(|it| digest(it) == id),
        [id, "manifests", ..] if id.starts_with("sha256:") => {
            packages().map(|it| manifest_of(&it)).find(|it| digest(it) == id)
        }
        [tag, "manifests", name, ..] => {
            Some(manifest_of(&fs::read(folder.join(format!("{name}-{tag}.tgz"))).ok()?))
        }
        [file, ..] => fs::read(folder.join(file)).ok(),
        [] => None,
    }
}

fn answer(mut stream: TcpStream, folder: &Path) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    // Anything else is the start of a TLS handshake, which a web server answers in plain text.
    if !reader.fill_buf().ok()?.first()?.is_ascii_uppercase() {
        return stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").ok();
    }
    let head: Vec<_> =
        reader.lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let (method, path) = head.first()?.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
    let (status, body) = content(path, folder).map_or((404, Vec::new()), |it| (200, it));
    let kind = if path.contains("/manifests/") { MANIFEST } else { "application/octet-stream" };
    let headers = format!(
        "content-type: {kind}\r\ncontent-length: {}\r\ndocker-content-digest: {}",
        body.len(),
        digest(&body)
    );
    write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}\r\n\r\n").ok()?;
    stream.write_all(if method == "HEAD" { &[] } else { &body }).ok()
}
