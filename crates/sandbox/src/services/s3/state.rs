//! All that S3 remembers.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::Time;
use crate::error::{ApiError, Result, refuse};
use crate::wire::http::decode_path;

#[derive(Default, Serialize, Deserialize)]
pub struct S3 {
    pub buckets: BTreeMap<String, Bucket>,
}

#[derive(Serialize, Deserialize)]
pub struct Bucket {
    pub region: String,
    /// Settings from a template. They are kept, and have no effect.
    pub properties: Value,
    pub objects: BTreeMap<String, Object>,
}

#[derive(Serialize, Deserialize)]
pub struct Object {
    pub base64: String,
    pub size: usize,
    pub etag: String,
    pub modified: Time,
    pub kms_key: Option<String>,
}

impl S3 {
    pub fn bucket(&mut self, name: &str) -> Result<&mut Bucket> {
        let missing =
            || ApiError::new("NoSuchBucket", "The specified bucket does not exist").status(404);
        self.buckets.get_mut(name).ok_or_else(missing)
    }

    pub fn delete_bucket(&mut self, name: &str) -> Result<()> {
        if !self.bucket(name)?.objects.is_empty() {
            refuse!(409 "BucketNotEmpty", "The bucket you tried to delete is not empty");
        }
        self.buckets.remove(name);
        Ok(())
    }

    /// Reads the object that a URL names. Whatever its host, nothing is fetched.
    pub fn read_url(&self, url: &str) -> Result<Vec<u8>, &'static str> {
        const UNSUPPORTED: &str = "TemplateURL must be a supported URL.";
        let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
        let (host, path) = rest.and_then(|rest| rest.split_once('/')).ok_or(UNSUPPORTED)?;
        let path = path.split('?').next().unwrap_or(path);
        let on_aws = host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn");
        let local = ["127.", "localhost", "[::1]"].iter().any(|start| host.starts_with(start));
        let (bucket, key) = match host.rsplit_once(".s3.").or_else(|| host.rsplit_once(".s3-")) {
            Some((bucket, _)) if on_aws => (bucket, path),
            _ if local || (on_aws && host.starts_with("s3")) => {
                path.split_once('/').ok_or(UNSUPPORTED)?
            }
            _ => return Err(UNSUPPORTED),
        };
        let bucket =
            self.buckets.get(bucket).ok_or("S3 error: The specified bucket does not exist")?;
        let object = bucket
            .objects
            .get(&decode_path(key))
            .ok_or("S3 error: The specified key does not exist.")?;
        Ok(BASE64_STANDARD.decode(&object.base64).unwrap_or_default())
    }
}
