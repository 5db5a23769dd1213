//! The stack that holds one access entry, in eksctl's layout.

use std::collections::BTreeSet;

use keelctl_plan::Fields;
use serde::Deserialize;
use serde_json::{Value, json};

use super::model::Entry;
use super::spec::{EntryType, ScopeType};
use crate::item::object::unless_blank;
use crate::item_stack::{StackModel, unless_empty};
use crate::template::read::Unreadable;
use crate::template::{Builder, read};

#[derive(Clone, Debug)]
pub struct EntryStack {
    pub cluster: String,
    pub principal: String,
    pub entry: Entry,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct EntryProperties {
    r#type: EntryType,
    username: Option<String>,
    kubernetes_groups: BTreeSet<String>,
    access_policies: Vec<PolicyProperty>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PolicyProperty {
    policy_arn: String,
    access_scope: ScopeProperty,
}

#[derive(Deserialize)]
struct ScopeProperty {
    #[serde(rename = "Namespaces", default)]
    namespaces: BTreeSet<String>,
}

impl EntryStack {
    /// The entry in a deployed template.
    pub fn read(template: &Value) -> Result<Entry, Unreadable> {
        let it: EntryProperties = read::required(template, Self::MAIN)?;
        let policies = it.access_policies.into_iter();
        Ok(Entry {
            entry_type: it.r#type,
            username: unless_blank(it.username),
            groups: Some(it.kubernetes_groups).filter(|groups| !groups.is_empty()),
            policies: policies.map(|it| (it.policy_arn, it.access_scope.namespaces)).collect(),
        })
    }
}

impl StackModel for EntryStack {
    const MAIN: &str = "AccessEntry";
    const NOUN: &str = "access entry";
    const REMADE_BY: &[&str] = &["type"];

    fn render(&self) -> Value {
        let entry = &self.entry;
        let policies = entry.policies.iter().map(|(arn, namespaces)| {
            let kind = ScopeType::of(namespaces);
            let namespaces = unless_empty(namespaces.iter().cloned());
            json!({"PolicyArn": arn, "AccessScope": {"Type": kind, "Namespaces": namespaces}})
        });
        let properties = json!({
            "ClusterName": self.cluster,
            "PrincipalArn": self.principal,
            "Type": Some(entry.entry_type).filter(|it| *it != EntryType::Standard),
            "Username": entry.username,
            "KubernetesGroups": entry.groups,
            "AccessPolicies": unless_empty(policies),
        });
        let mut template = Builder::default();
        template.add(Self::MAIN, "AWS::EKS::AccessEntry", properties);
        template.finish("An access entry of an EKS cluster")
    }

    fn fields(&self) -> Fields {
        self.entry.fields()
    }

    fn align_with(&mut self, template: &Value) -> Result<Self, Unreadable> {
        Ok(Self { entry: Self::read(template)?, ..self.clone() })
    }
}
