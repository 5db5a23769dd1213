//! `fargateProfiles`.

use std::collections::BTreeMap;

use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Edit;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FargateProfile {
    /// Its name.
    #[serde(default)]
    pub name: String,
    /// Which pods run on Fargate.
    pub selectors: Option<Vec<Selector>>,
    /// The role that starts the pods. The default is the cluster's.
    #[serde(rename = "podExecutionRoleARN")]
    pub pod_execution_role_arn: Option<String>,
    /// The IDs of private subnets for the pods. The default is all of the cluster's.
    pub subnets: Option<Vec<String>>,
    /// Its tags.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub tags: Option<Tags>,
    /// What eksctl prints about a live profile. It has no effect.
    #[schemars(extend("x-edit" = Edit::NotManaged))]
    pub status: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    /// The pods' namespace, which may hold `*` and `?`.
    pub namespace: String,
    /// Labels that the pods must all have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

impl Selector {
    /// Whether it takes a pod of this namespace and these labels.
    pub fn selects(&self, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        let matches = |pattern: &str, text: &str| wildmatch::WildMatch::new(pattern).matches(text);
        let has =
            |(key, value): (&String, &String)| labels.get(key).is_some_and(|it| matches(value, it));
        matches(&self.namespace, namespace) && self.labels.iter().all(has)
    }
}
