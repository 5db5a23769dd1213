//! S3's own protocol, path-style. Bodies travel through the service as base64.

use base64::prelude::*;
use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::fields::{Fields, display};
use crate::wire::{Request, Response, decode_path, xml};

/// Query parameters that do not select another action.
const PLAIN: [&str; 9] = [
    "x-id",
    "list-type",
    "prefix",
    "delimiter",
    "max-keys",
    "continuation-token",
    "start-after",
    "encoding-type",
    "fetch-owner",
];

pub fn decode(request: &Request) -> Result<(String, Value)> {
    let path = request.path.strip_prefix('/').unwrap_or("");
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    let plain = request
        .query
        .iter()
        .all(|(key, _)| PLAIN.contains(&key.as_str()) || key.starts_with("X-Amz-"))
        && request.header("x-amz-copy-source").is_none()
        && !bucket.is_empty();
    let action = match (request.method.as_str(), key.is_empty(), plain) {
        ("PUT", true, true) => "CreateBucket",
        ("HEAD", true, true) => "HeadBucket",
        ("DELETE", true, true) => "DeleteBucket",
        ("GET", true, true) if request.parameter("list-type") == Some("2") => "ListObjectsV2",
        ("GET", true, false) if request.parameter("location").is_some() => "GetBucketLocation",
        ("PUT", true, false) if request.parameter("encryption").is_some() => "PutBucketEncryption",
        ("PUT", true, false) if request.parameter("publicAccessBlock").is_some() => {
            "PutPublicAccessBlock"
        }
        ("PUT", false, true) => "PutObject",
        ("HEAD", false, true) => "HeadObject",
        ("GET", false, true) => "GetObject",
        ("DELETE", false, true) => "DeleteObject",
        (method, ..) => {
            return Err(ApiError::unknown_action(&format!("{method} {}", request.path)));
        }
    };
    let chunked =
        request.header("x-amz-content-sha256").is_some_and(|h| h.starts_with("STREAMING-"));
    let body = if chunked { unchunk(&request.body) } else { Some(request.body.to_vec()) };
    let body = body.ok_or_else(|| {
        ApiError::new("IncompleteBody", "The request body terminated unexpectedly")
    })?;
    let mut input: Value = request.query.iter().cloned().collect();
    input.set("Bucket", decode_path(bucket));
    input.set("Key", decode_path(key));
    input.set("Body", BASE64_STANDARD.encode(body));
    input.set("ExpectedBucketOwner", request.header("x-amz-expected-bucket-owner"));
    input.set("IfNoneMatch", request.header("if-none-match"));
    input.set("ServerSideEncryption", request.header("x-amz-server-side-encryption"));
    input.set("SSEKMSKeyId", request.header("x-amz-server-side-encryption-aws-kms-key-id"));
    Ok((action.to_owned(), input))
}

/// Undoes `aws-chunked`, with which the SDKs send a checksum after the data.
fn unchunk(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let (line, after) = rest.split_at(rest.windows(2).position(|pair| pair == b"\r\n")?);
        let size = usize::from_str_radix(str::from_utf8(line).ok()?.split(';').next()?, 16).ok()?;
        if size == 0 {
            return Some(body);
        }
        let (chunk, after) = after.get(2..)?.split_at_checked(size)?;
        body.extend_from_slice(chunk);
        rest = after.get(2..)?;
    }
}

/// An output has `Headers`, and either a `Body` or one document under `Xml`; or it is `Empty`.
pub fn encode(output: &Value) -> Response {
    let response = match output["Xml"].entries().next() {
        Some((root, content)) => {
            Response::new(200, "application/xml", xml::document(root, content, None))
        }
        None => {
            let body = BASE64_STANDARD.decode(output.text_or("Body", "")).unwrap_or_default();
            Response::new(if output.is("Empty") { 204 } else { 200 }, "binary/octet-stream", body)
        }
    };
    output["Headers"].entries().fold(response, |r, (name, value)| r.header(name, &display(value)))
}

#[cfg(test)]
mod tests {
    use super::unchunk;

    #[test]
    fn reads_signed_chunks_and_passes_over_the_trailer() {
        let body =
            b"2;chunk-signature=ab\r\nhi\r\n1\r\n!\r\n0\r\nx-amz-checksum-crc32:AAAA\r\n\r\n";
        assert_eq!(unchunk(body).unwrap(), b"hi!");
        assert_eq!(unchunk(b"ff\r\nshort"), None);
    }
}
