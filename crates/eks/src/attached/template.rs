//! The templates of the stacks beside a cluster's own.

use std::collections::BTreeSet;

use keelctl_plan::Fields;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::template::{Unreadable, properties, recall};

/// A model of such a stack.
pub trait Blueprint: Sized {
    /// The logical ID of the resource that the stack is for.
    const MAIN: &str;
    /// What is lost with it, for the plan.
    const NOUN: &str;
    /// Fields whose edit would replace a resource under the same name, which CloudFormation cannot.
    /// The stack is deleted and made again.
    const REMADE_BY: &[&str] = &[];
    /// Fields whose edit has CloudFormation replace a resource, each with its logical ID.
    const REPLACED_BY: &[(&str, &str)] = &[];

    fn render(&self) -> Value;

    fn fields(&self) -> Fields;

    /// Reads a deployed template, and takes over whatever in it means the same as `self`.
    fn meet(&mut self, template: &Value) -> Result<Self, Unreadable>;
}

/// What keelctl records on the main resource.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SideMemo {
    /// The keys of the stack's tags that came from the files.
    pub tags: BTreeSet<String>,
    pub chose_policies: Option<bool>,
    pub chose_subjects: Option<bool>,
}

impl SideMemo {
    pub fn recall(template: &Value, id: &str) -> Result<Self, Unreadable> {
        Ok(recall(template, id)?.unwrap_or_default())
    }

    /// Whether keelctl made the role, with policies that no file named.
    pub fn has_usual_policies(&self) -> bool {
        self.chose_policies == Some(false)
    }

    /// Gives `template` the memo of the freshly `rendered` one, with these tags.
    pub fn write(template: &mut Value, rendered: &Value, id: &str, tags: BTreeSet<String>) {
        let mut memo = crate::template::without_nulls(serde_json::json!(Self {
            tags,
            ..Self::recall(rendered, id).unwrap_or_default()
        }));
        memo["formatVersion"] = crate::template::MEMO_FORMAT.into();
        let resource = template.get_mut("Resources").and_then(|all| all.get_mut(id));
        let Some(resource) = resource.and_then(Value::as_object_mut) else { return };
        let metadata = resource.entry("Metadata").or_insert_with(|| serde_json::json!({}));
        metadata.as_object_mut().map(|metadata| metadata.insert("keelctl".to_owned(), memo));
    }
}

/// The properties of a resource that has to be there.
pub fn required<'a>(template: &'a Value, id: &str) -> Result<&'a Value, Unreadable> {
    Some(properties(template, id)).filter(|it| it.is_object()).ok_or(format!("has no {id}"))
}

pub fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub fn texts(list: &Value) -> BTreeSet<String> {
    crate::template::items(list).iter().filter_map(text).collect()
}

/// An empty list is left out.
pub fn unless_empty(items: impl IntoIterator<Item = impl Into<Value>>) -> Option<Vec<Value>> {
    Some(items.into_iter().map(Into::into).collect()).filter(|list: &Vec<_>| !list.is_empty())
}
