//! All that Parameter Store remembers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::fields::Tags;

#[derive(Default, Serialize, Deserialize)]
pub struct Ssm {
    pub parameters: BTreeMap<String, Parameter>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parameter {
    pub kind: String,
    pub value: String,
    pub tags: Tags,
    pub description: Option<String>,
    pub version: u64,
    pub modified: Time,
}
