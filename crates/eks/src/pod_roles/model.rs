//! Pod identity associations, and what keelctl sets on a Kubernetes service account.

use std::collections::BTreeMap;

use keelctl_plan::{Fields, Input};
use serde::{Deserialize, Serialize};

use crate::iam::policies;
use crate::item::object::{parsed, rebased, shown};

/// The add-on that hands pods the credentials of their pod identities.
pub const IDENTITY_AGENT: &str = "eks-pod-identity-agent";
/// On a service account: the role that its pods assume.
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
/// eksctl deletes only the service accounts that have this label.
pub const MADE_BY_TOOL: (&str, &str) = ("app.kubernetes.io/managed-by", "eksctl");

/// A pod identity association.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Association {
    pub role: Input,
    pub target_role: Option<String>,
    pub omits_session_tags: bool,
    pub policy: Option<String>,
}

impl Association {
    /// `live`, with the changes that lead from `was` to these. `None` if someone else has changed one
    /// of the same settings.
    pub fn rebased(&self, was: &Self, live: &Self) -> Option<Self> {
        let omits = [was, self, live].map(|it| it.omits_session_tags);
        Some(Self {
            role: rebased(&was.role, &self.role, &live.role)?,
            target_role: rebased(&was.target_role, &self.target_role, &live.target_role)?,
            omits_session_tags: rebased(&omits[0], &omits[1], &omits[2])?,
            policy: rebased(&was.policy, &self.policy, &live.policy)?,
        })
    }

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("roleARN", shown(&self.role));
        fields.set("targetRoleARN", self.target_role.clone());
        fields.set("disableSessionTags", self.omits_session_tags.then_some(true));
        let policy = self.policy.as_deref().map(parsed);
        fields.set("policy", policy.as_ref().map(policies::meaning));
        fields
    }
}

/// The labels and annotations of a Kubernetes object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Meta {
    pub const LABELS: &str = "metadata.labels";
    pub const ANNOTATIONS: &str = "metadata.annotations";

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set_each(Self::LABELS, &self.labels);
        fields.set_each(Self::ANNOTATIONS, &self.annotations);
        fields
    }
}
