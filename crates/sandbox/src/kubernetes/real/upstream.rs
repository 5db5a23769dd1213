//! The connection to a real kube-apiserver, as its administrator.

use axum::body::{Body, Bytes};
use axum::http;
use serde_json::Value;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::wire::Request;

#[derive(Clone)]
pub struct Upstream(kube::Client);

impl Upstream {
    pub fn new(
        url: &str,
        authority_pem: &str,
        token: &str,
    ) -> Result<Upstream, Box<dyn std::error::Error>> {
        let mut config = kube::Config::new(url.parse()?);
        config.root_cert =
            Some(vec![CertificateDer::from_pem_slice(authority_pem.as_bytes())?.to_vec()]);
        config.auth_info.token = Some(token.to_owned().into());
        // A refused eviction is a 429, which the caller must see at once.
        config.default_retry = false;
        Ok(Upstream(config.try_into()?))
    }

    /// The server's reply, as a stream.
    pub async fn forward(&self, request: &Request) -> Option<http::Response<Body>> {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&request.query).finish();
        let uri = format!("{}?{query}", request.path);
        let mut outgoing =
            http::Request::builder().method(request.method.as_str()).uri(uri.trim_end_matches('?'));
        for name in ["accept", "content-type", "user-agent"] {
            if let Some(value) = request.header(name) {
                outgoing = outgoing.header(name, value);
            }
        }
        let reply = self.0.send(outgoing.body(request.body.clone().into()).ok()?).await;
        Some(reply.ok()?.map(Body::new))
    }

    pub async fn fetch(&self, request: &Request) -> Option<(u16, Bytes)> {
        let (head, body) = self.forward(request).await?.into_parts();
        Some((head.status.as_u16(), axum::body::to_bytes(body, usize::MAX).await.ok()?))
    }

    pub async fn get(&self, path: &str) -> Option<Bytes> {
        let (status, body) = self.fetch(&Request::json("GET", path, &Value::Null)).await?;
        (status == 200).then_some(body)
    }

    pub async fn list(&self, path: &str) -> Option<Vec<Value>> {
        let mut list: Value = serde_json::from_slice(&self.get(path).await?).ok()?;
        list.get_mut("items")?.as_array_mut().map(std::mem::take)
    }
}
