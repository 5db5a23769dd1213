//! Checks an EKS bearer token: a presigned STS request that is bound to one cluster's name.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::ClusterId;
use crate::options::SECRET_ACCESS_KEY;
use crate::services::sts::account_of;

const LIFE_SECONDS: i64 = 15 * 60;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// `sandbox` is the address on which the sandbox itself answers as STS.
pub fn check(
    token: &str,
    id: &ClusterId,
    sandbox: SocketAddr,
    now: Timestamp,
) -> Result<(), &'static str> {
    let encoded = token.strip_prefix("k8s-aws-v1.").ok_or("it lacks the prefix k8s-aws-v1.")?;
    let url =
        BASE64_URL_SAFE_NO_PAD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let url = url.ok_or("it is not unpadded base64url")?;
    let (origin, query) = url.split_once('?').ok_or("it is not a presigned URL")?;
    let (scheme, host) =
        origin.strip_suffix('/').unwrap_or(origin).split_once("://").ok_or("it is not a URL")?;
    let regional =
        scheme == "https" && host == format!("sts.{}.{}", id.region.name, id.region.url_suffix());
    if !regional && host != sandbox.to_string() && host != format!("localhost:{}", sandbox.port()) {
        return Err("its host is not this region's STS");
    }
    let mut parameters: BTreeMap<_, _> =
        form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let signature = parameters.remove("X-Amz-Signature").ok_or("it is not signed")?;
    let parameter = |name: &str| parameters.get(name).map_or("", String::as_str);
    if parameter("Action") != "GetCallerIdentity" {
        return Err("its action is not GetCallerIdentity");
    }
    if parameter("X-Amz-SignedHeaders") != "host;x-k8s-aws-id" {
        return Err("its signed headers are not host and x-k8s-aws-id");
    }
    if !parameter("X-Amz-Expires")
        .parse()
        .is_ok_and(|seconds: i64| (0..=LIFE_SECONDS).contains(&seconds))
    {
        return Err("its X-Amz-Expires is not between 0 and 900");
    }
    let date = parameter("X-Amz-Date");
    let signed = Timestamp::strptime("%Y%m%dT%H%M%SZ%z", format!("{date}+0000"))
        .map_err(|_| "it has no date")?;
    if (now.as_second() - signed.as_second()).abs() > LIFE_SECONDS {
        return Err("it has expired");
    }
    let (key, scope) =
        parameter("X-Amz-Credential").split_once('/').ok_or("it has no credential")?;
    if account_of(key) != id.region.account {
        return Err("it is signed by another account");
    }
    if !scope.ends_with(&format!("/{}/sts/aws4_request", id.region.name)) {
        return Err("it is not signed for this region's STS");
    }

    let encode = |text| utf8_percent_encode(text, RESERVED);
    let query: Vec<_> = parameters
        .iter()
        .map(|(key, value)| format!("{}={}", encode(key), encode(value)))
        .collect();
    let hash = |text: &str| hex::encode(Sha256::digest(text));
    let headers = format!("host:{host}\nx-k8s-aws-id:{}\n", id.name);
    let request =
        format!("GET\n/\n{}\n{headers}\nhost;x-k8s-aws-id\n{}", query.join("&"), hash(""));
    let to_sign = format!("AWS4-HMAC-SHA256\n{date}\n{scope}\n{}", hash(&request));
    let secret = format!("AWS4{SECRET_ACCESS_KEY}").into_bytes();
    let expected = scope.split('/').chain([to_sign.as_str()]).try_fold(secret, |key, part| {
        let mac = Hmac::<Sha256>::new_from_slice(&key).ok()?;
        Some(mac.chain_update(part).finalize().into_bytes().to_vec())
    });
    if expected.map(hex::encode) != Some(signature) {
        return Err("its signature does not fit this cluster's name and the sandbox's secret key");
    }
    Ok(())
}
