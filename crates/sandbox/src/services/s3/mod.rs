//! S3, as far as templates and their code need it.

pub mod state;
pub mod wire;

use std::collections::BTreeMap;

use base64::prelude::*;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use self::state::{Bucket, Object};
use super::item::Item;
use super::service::Service;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, page, page_size};
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service =
    Service { name: "s3", protocol: Protocol::S3, handle, tick: |_| false, inventory };

pub fn create_bucket(cx: &mut Cx, name: &str, properties: Value) -> Result<()> {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c);
    if !(3..=63).contains(&name.len())
        || !name.chars().all(legal)
        || name.trim_matches(['.', '-']) != name
    {
        refuse!("InvalidBucketName", "The specified bucket is not valid.");
    }
    if cx.s3.buckets.contains_key(name) {
        refuse!(409 "BucketAlreadyOwnedByYou", "{name} already exists");
    }
    let bucket = Bucket { region: cx.region.name.to_owned(), properties, objects: BTreeMap::new() };
    cx.s3.buckets.insert(name.to_owned(), bucket);
    Ok(())
}

fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let (name, key) = (input.need("Bucket")?, input.need("Key")?);
    let setting = |name: &str| {
        let xml = BASE64_STANDARD.decode(input.text_or("Body", "")).unwrap_or_default();
        let xml = String::from_utf8_lossy(&xml).into_owned();
        Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.to_owned())
    };
    if action == "CreateBucket" {
        if setting("LocationConstraint").is_some_and(|it| it != cx.region.name || it == "us-east-1")
        {
            refuse!(
                "IllegalLocationConstraintException",
                "The location constraint is incompatible for the region specific endpoint this request was sent to."
            );
        }
        create_bucket(cx, &name, json!({}))?;
        return Ok(json!({"Headers": {"location": format!("/{name}")}}));
    }
    let bucket = cx.s3.bucket(&name)?;
    if input.text("ExpectedBucketOwner").is_some_and(|it| it != cx.region.account) {
        refuse!(403 "AccessDenied", "Access Denied");
    }
    match action {
        "PutBucketEncryption" => {
            let Some(algorithm) = setting("SSEAlgorithm") else {
                refuse!("MalformedXML", "The XML you provided was not well-formed")
            };
            let rule = json!({"ServerSideEncryptionByDefault": {"SSEAlgorithm": algorithm}});
            bucket
                .properties
                .set("BucketEncryption", json!({"ServerSideEncryptionConfiguration": [rule]}));
            Ok(json!({}))
        }
        "PutPublicAccessBlock" => {
            let names = [
                "BlockPublicAcls",
                "BlockPublicPolicy",
                "IgnorePublicAcls",
                "RestrictPublicBuckets",
            ];
            let block = names.map(|name| (name, setting(name).as_deref() == Some("true")));
            bucket.properties.set("PublicAccessBlockConfiguration", Value::from_iter(block));
            Ok(json!({}))
        }
        "HeadBucket" => Ok(json!({"Headers": {"x-amz-bucket-region": bucket.region}})),
        "GetBucketLocation" => {
            let region = if bucket.region == "us-east-1" { "" } else { &bucket.region };
            Ok(json!({"Xml": {"LocationConstraint": region}}))
        }
        "DeleteBucket" => cx.s3.delete_bucket(&name).map(|()| json!({"Empty": true})),
        "ListObjectsV2" => list(&name, bucket, input),
        "PutObject" => {
            if input.has("IfNoneMatch") && bucket.objects.contains_key(&key) {
                refuse!(412 "PreconditionFailed", "At least one of the pre-conditions you specified did not hold");
            }
            let kms_key = input.text("SSEKMSKeyId");
            if kms_key.is_some() && input["ServerSideEncryption"] != "aws:kms" {
                refuse!(
                    "InvalidArgument",
                    "Server Side Encryption with AWS KMS managed key requires HTTP header x-amz-server-side-encryption : aws:kms"
                );
            }
            let base64 = input.need("Body")?;
            let bytes = BASE64_STANDARD.decode(&base64).unwrap_or_default();
            let etag = format!("\"{}\"", hex::encode(Md5::digest(&bytes)));
            let output = json!({"Headers": {"etag": etag}});
            bucket.objects.insert(
                key,
                Object { base64, size: bytes.len(), etag, modified: cx.clock.now, kms_key },
            );
            Ok(output)
        }
        "HeadObject" | "GetObject" => {
            let Some(object) = bucket.objects.get(&key) else {
                refuse!(404 "NoSuchKey", "The specified key does not exist.");
            };
            let modified =
                object.modified.timestamp().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
            let mut headers = json!({"etag": object.etag, "last-modified": modified, "content-length": object.size});
            if let Some(key) = &object.kms_key {
                headers.set("x-amz-server-side-encryption", "aws:kms");
                headers.set("x-amz-server-side-encryption-aws-kms-key-id", key.as_str());
            }
            Ok(json!({"Headers": headers, "Body": object.base64}))
        }
        "DeleteObject" => {
            bucket.objects.remove(&key);
            Ok(json!({"Empty": true}))
        }
        _ => Err(ApiError::unknown_action(action)),
    }
}

fn list(name: &str, bucket: &Bucket, input: &Value) -> Result<Value> {
    let (prefix, after) = (input.text_or("prefix", ""), input.text_or("start-after", ""));
    let delimiter = input.text("delimiter").filter(|delimiter| !delimiter.is_empty());
    // Keys that share a folder collapse into one entry, which has no object.
    let mut entries = BTreeMap::new();
    for (key, object) in bucket.objects.iter().filter(|(key, _)| **key > after) {
        let Some(rest) = key.strip_prefix(&prefix) else { continue };
        match delimiter.as_deref().and_then(|d| Some((rest.split_once(d)?.0, d))) {
            Some((folder, delimiter)) => {
                entries.insert(format!("{prefix}{folder}{delimiter}"), None)
            }
            None => entries.insert(key.clone(), Some(object)),
        };
    }
    let size = page_size(input, "max-keys", 1000);
    let (entries, next) = page(entries, input.text("continuation-token"), size)?;
    let (mut contents, mut folders) = (Vec::new(), Vec::new());
    for (key, object) in &entries {
        match object {
            Some(o) => contents.push(json!({"Key": key, "LastModified": o.modified.iso(), "ETag": o.etag, "Size": o.size})),
            None => folders.push(json!({"Prefix": key})),
        }
    }
    Ok(json!({"Xml": {"ListBucketResult": {
        "Name": name, "Prefix": prefix, "KeyCount": entries.len(), "MaxKeys": size,
        "IsTruncated": next.is_some(), "NextContinuationToken": next,
        "Contents": contents, "CommonPrefixes": folders,
    }}}))
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let here = cx.s3.buckets.iter().filter(|(_, bucket)| bucket.region == cx.region.name);
    here.map(|(name, bucket)| {
        let mut properties = bucket.properties.clone();
        properties.set("BucketName", name.as_str());
        Item::new("AWS::S3::Bucket", name, properties)
    })
    .collect()
}
