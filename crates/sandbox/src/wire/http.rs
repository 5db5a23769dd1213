//! HTTP messages with their bodies in hand, so that the rest of the sandbox is synchronous.

use axum::body::{Body, Bytes};
use axum::http::{self, HeaderMap};
use serde_json::Value;

pub struct Request {
    pub method: String,
    /// Still percent-encoded.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub body: Bytes,
    headers: HeaderMap,
}

impl Request {
    pub fn new(parts: http::request::Parts, body: Bytes) -> Request {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or("").as_bytes());
        Request {
            method: parts.method.to_string(),
            path: parts.uri.path().to_owned(),
            query: query.into_owned().collect(),
            body,
            headers: parts.headers,
        }
    }

    /// A request of the sandbox's own. A `PATCH` is a merge patch.
    pub fn json(method: &str, target: &str, body: &Value) -> Request {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let kind =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        Request {
            method: method.to_owned(),
            path: path.to_owned(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            body: if body.is_null() { Bytes::new() } else { body.to_string().into() },
            headers: HeaderMap::from_iter([(
                http::header::CONTENT_TYPE,
                http::HeaderValue::from_static(kind),
            )]),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

pub fn decode_path(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Response {
        Response { status, headers: Vec::new(), body: body.into() }
            .header("content-type", content_type)
    }

    pub fn json(status: u16, body: &Value) -> Response {
        Response::new(status, "application/json", body.to_string())
    }

    pub fn header(mut self, name: &str, value: &str) -> Response {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn into_http(self) -> http::Result<http::Response<Body>> {
        let start = http::Response::builder().status(self.status);
        let headed = self.headers.into_iter().fold(start, |r, (name, value)| r.header(name, value));
        headed.body(Body::from(self.body))
    }
}
