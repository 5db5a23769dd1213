//! Access entries, aws-auth's rows and identity providers, by what they allow.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Fields, listed};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::spec::{AccessEntry, AccessPolicy, EntryType};
use crate::iam::{name_in_arn, principal};
use crate::item::list::filled;
use crate::marks::Marks;

const ADMIN_POLICY: &str = "/AmazonEKSClusterAdminPolicy";
const NODES: &str = "system:nodes";

/// The user, Role and RoleBinding through which EMR on EKS uses a namespace.
pub const EMR: &str = "emr-containers";

/// Whether EKS itself gives this access policy to a capability's role.
pub fn is_of_capability(policy: &str) -> bool {
    ["AmazonEKSACK", "AmazonEKSKRO", "AmazonEKSArgoCD"].iter().any(|name| policy.contains(name))
}

/// The namespaces in which each policy holds. None is the whole cluster.
pub type Scopes = BTreeMap<String, BTreeSet<String>>;

pub fn scopes(policies: Option<&Vec<AccessPolicy>>) -> Scopes {
    let scope = |it: &AccessPolicy| it.access_scope.namespaces.iter().flatten().cloned().collect();
    policies.into_iter().flatten().map(|it| (it.policy_arn.clone(), scope(it))).collect()
}

/// What an access entry allows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub entry_type: EntryType,
    pub username: Option<String>,
    pub groups: Option<BTreeSet<String>>,
    pub policies: Scopes,
}

impl Entry {
    pub fn of(spec: &AccessEntry) -> Self {
        let groups = spec.kubernetes_groups.as_ref().filter(|groups| !groups.is_empty());
        Self {
            entry_type: spec.entry_type.unwrap_or_default(),
            username: filled(&spec.kubernetes_username).map(str::to_owned),
            groups: groups.map(|groups| groups.iter().cloned().collect()),
            policies: scopes(spec.access_policies.as_ref()),
        }
    }

    /// What lets the nodes of a role join.
    pub fn for_nodes(is_windows: bool) -> Self {
        let entry_type = if is_windows { EntryType::Ec2Windows } else { EntryType::Ec2Linux };
        Self { entry_type, ..Self::default() }
    }

    /// What `live` becomes, keeping whatever others gave it.
    pub fn over(&self, live: &Entry, marks: &mut Marks) -> Self {
        Self {
            entry_type: self.entry_type,
            username: marks.choose("username", self.username.clone(), live.username.clone()),
            groups: marks.choose("groups", self.groups.clone(), live.groups.clone()),
            policies: marks.choose_each("policies", &self.policies, &live.policies),
        }
    }

    /// Only the settings that differ from those of `live`.
    pub fn beyond(&self, live: &Entry) -> Self {
        let mut policies = self.policies.clone();
        policies.retain(|arn, scope| live.policies.get(arn) != Some(scope));
        Self {
            entry_type: self.entry_type,
            username: self.username.clone().filter(|_| self.username != live.username),
            groups: self.groups.clone().filter(|_| self.groups != live.groups),
            policies,
        }
    }

    /// Whether it is known to allow all that a row of aws-auth does. A row allows what RBAC binds
    /// to its groups or, with none, to its user name.
    pub fn covers(&self, row: &Mapping) -> bool {
        match &self.groups {
            _ if self.is_admin() && !row.is_for_nodes() => true,
            _ if self.entry_type != EntryType::Standard => row.is_for_nodes(),
            _ if row.groups.is_empty() => row.username.is_none() || row.username == self.username,
            groups => groups.as_ref().is_some_and(|groups| row.groups.is_subset(groups)),
        }
    }

    pub fn is_admin(&self) -> bool {
        self.policies.iter().any(|(arn, scope)| arn.ends_with(ADMIN_POLICY) && scope.is_empty())
    }

    pub fn allows_anything(&self) -> bool {
        !self.policies.is_empty() || self.groups.is_some()
    }

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("type", json!(self.entry_type));
        fields.set("kubernetesUsername", self.username.clone());
        fields.set("kubernetesGroups", json!(self.groups));
        for (arn, scope) in &self.policies {
            let scope = if scope.is_empty() { json!("cluster") } else { json!(scope) };
            fields.set(format!("accessPolicies.{}", name_in_arn(arn)), scope);
        }
        fields
    }

    /// The user name that EKS gives an entry that names none.
    pub fn default_username(of: &str) -> String {
        match principal(of).split_once(":role/") {
            Some((head, name)) => {
                format!(
                    "{}:assumed-role/{name}/{{{{SessionName}}}}",
                    head.replace(":iam:", ":sts:")
                )
            }
            None => of.to_owned(),
        }
    }
}

/// A row of aws-auth.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    /// The ARN of a user or role, or an account's number.
    pub subject: String,
    pub username: Option<String>,
    pub groups: BTreeSet<String>,
}

impl Mapping {
    pub fn for_nodes(role: &str, is_windows: bool) -> Self {
        let windows = is_windows.then_some("eks:kube-proxy-windows");
        let groups = ["system:bootstrappers", NODES].into_iter().chain(windows);
        Self {
            subject: principal(role),
            username: Some("system:node:{{EC2PrivateDNSName}}".to_owned()),
            groups: groups.map(str::to_owned).collect(),
        }
    }

    /// Its subject, with the groups or the name by which it is allowed things.
    pub fn rights(&self) -> String {
        match (&self.username, self.groups.is_empty()) {
            (None, true) => self.subject.clone(),
            (Some(name), true) => format!("{} as {name}", self.subject),
            (_, false) => format!("{} as {}", self.subject, listed(&self.groups)),
        }
    }

    pub fn is_for_emr(&self) -> bool {
        self.username.as_deref() == Some(EMR)
    }

    pub fn is_for_nodes(&self) -> bool {
        self.groups.contains(NODES)
    }

    pub fn is_admin(&self) -> bool {
        self.groups.contains("system:masters")
    }

    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("username", self.username.clone());
        fields.set("groups", json!(Some(&self.groups).filter(|groups| !groups.is_empty())));
        fields
    }
}

/// What an OIDC identity provider can never change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    pub issuer_url: String,
    pub client_id: String,
    pub username_claim: Option<String>,
    pub username_prefix: Option<String>,
    pub groups_claim: Option<String>,
    pub groups_prefix: Option<String>,
    pub required_claims: BTreeMap<String, String>,
}

impl Provider {
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("issuerURL", self.issuer_url.as_str());
        fields.set("clientID", self.client_id.as_str());
        fields.set("usernameClaim", self.username_claim.clone());
        fields.set("usernamePrefix", self.username_prefix.clone());
        fields.set("groupsClaim", self.groups_claim.clone());
        fields.set("groupsPrefix", self.groups_prefix.clone());
        fields.set_each("requiredClaims", &self.required_claims);
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_its_role_whatever_the_path() {
        let role = "arn:aws:iam::1:role/aws-reserved/sso.amazonaws.com/Admin";
        assert_eq!(principal("arn:aws:sts::1:assumed-role/Admin/jo"), principal(role));
        assert_ne!(principal("arn:aws:sts::2:assumed-role/Admin/jo"), principal(role));
        assert_ne!(principal("arn:aws:iam::1:user/Admin"), principal(role));
        assert_eq!(
            Entry::default_username(role),
            "arn:aws:sts::1:assumed-role/Admin/{{SessionName}}"
        );
    }
}
