//! All that Secrets Manager remembers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// By name.
#[derive(Default, Serialize, Deserialize)]
pub struct Secrets(pub BTreeMap<String, Secret>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    pub arn: String,
    pub text: Option<String>,
    pub version: String,
    /// Whether it is in its recovery window, in which its name stays taken.
    pub is_deleted: bool,
}
