//! What the model of an item's stack can do, and what keelctl records in such a stack's template.

use std::collections::BTreeSet;

use keelctl_plan::Fields;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::template::read::Unreadable;
use crate::template::{MEMO_FORMAT, recall, without_nulls};

/// The resolved settings of an item's stack.
pub trait StackModel: Sized {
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

    /// Gives the model of a deployed template. `self` takes over that template's spelling of what
    /// means the same, and its defaults, so that neither shows as a change.
    fn align_with(&mut self, template: &Value) -> Result<Self, Unreadable>;
}

/// What keelctl records on the main resource.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ItemMemo {
    /// The keys of the stack's tags that came from the files.
    pub tags: BTreeSet<String>,
    pub chose_policies: Option<bool>,
    pub chose_subjects: Option<bool>,
}

impl ItemMemo {
    pub fn recall(template: &Value, id: &str) -> Result<Self, Unreadable> {
        Ok(recall(template, id)?.unwrap_or_default())
    }

    /// Whether keelctl made the role, with policies that no file named.
    pub fn has_usual_policies(&self) -> bool {
        self.chose_policies == Some(false)
    }

    /// Gives `template` the memo of the freshly `rendered` one, with these tags.
    pub fn write(template: &mut Value, rendered: &Value, id: &str, tags: BTreeSet<String>) {
        let mut memo = without_nulls(serde_json::json!(Self {
            tags,
            ..Self::recall(rendered, id).unwrap_or_default()
        }));
        memo["formatVersion"] = MEMO_FORMAT.into();
        let resource = template.get_mut("Resources").and_then(|all| all.get_mut(id));
        let Some(resource) = resource.and_then(Value::as_object_mut) else { return };
        let metadata = resource.entry("Metadata").or_insert_with(|| serde_json::json!({}));
        metadata.as_object_mut().map(|metadata| metadata.insert("keelctl".to_owned(), memo));
    }
}

/// An empty list is left out.
pub fn unless_empty(items: impl IntoIterator<Item = impl Into<Value>>) -> Option<Vec<Value>> {
    Some(items.into_iter().map(Into::into).collect()).filter(|list: &Vec<_>| !list.is_empty())
}
