//! A stack that holds one access entry.

use keelctl_plan::Fields;
use serde_json::{Value, json};

use super::model::Entry;
use super::spec::EntryType;
use crate::attached::side_stacks::EntryStack;
use crate::attached::template::{Blueprint, required, text, texts, unless_empty};
use crate::template::{Builder, Unreadable, items, typed};

impl Blueprint for EntryStack {
    const MAIN: &str = "AccessEntry";
    const NOUN: &str = "access entry";
    const REMADE_BY: &[&str] = &["type"];

    fn render(&self) -> Value {
        let entry = &self.entry;
        let policies = entry.policies.iter().map(|(arn, namespaces)| {
            let kind = if namespaces.is_empty() { "cluster" } else { "namespace" };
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

    fn meet(&mut self, template: &Value) -> Result<Self, Unreadable> {
        let it = required(template, Self::MAIN)?;
        let policies = items(&it["AccessPolicies"]).iter().filter_map(|policy| {
            Some((text(&policy["PolicyArn"])?, texts(&policy["AccessScope"]["Namespaces"])))
        });
        let entry = Entry {
            entry_type: typed(&it["Type"]).unwrap_or_default(),
            username: text(&it["Username"]),
            groups: Some(texts(&it["KubernetesGroups"])).filter(|groups| !groups.is_empty()),
            policies: policies.collect(),
        };
        Ok(Self { entry, ..self.clone() })
    }
}
