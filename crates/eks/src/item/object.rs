//! The objects of the EKS API that belong to a cluster, and helpers to read and compare them.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;
use keelctl_aws::AwsError;
use keelctl_plan::{FieldChange, Input};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An add-on, an access entry or the like, as EKS has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EksObject<T> {
    pub arn: String,
    /// Empty for a kind that has none.
    pub status: String,
    pub issues: Vec<String>,
    pub tags: Tags,
    pub model: T,
}

/// The objects of one kind, by name.
pub type EksObjects<T> = BTreeMap<String, EksObject<T>>;

impl<T> EksObject<T> {
    /// From the fields that each of EKS's replies has.
    pub fn new(arn: Option<String>, tags: Option<HashMap<String, String>>, model: T) -> Self {
        let (arn, tags) = (arn.unwrap_or_default(), tags.into_iter().flatten().collect());
        Self { arn, status: String::new(), issues: Vec::new(), tags, model }
    }

    pub fn with_status(self, status: Option<impl ToString>) -> Self {
        Self { status: status.map(|it| it.to_string()).unwrap_or_default(), ..self }
    }
}

/// Reads each of the named objects. One that has just gone is left out.
pub async fn read_each<T, F: Future<Output = Result<Option<T>, AwsError>>>(
    names: Vec<String>,
    read: impl Fn(String) -> F,
) -> Result<BTreeMap<String, T>, AwsError> {
    let found = try_join_all(names.iter().cloned().map(read)).await?;
    Ok(names.into_iter().zip(found).filter_map(|(name, it)| Some((name, it?))).collect())
}

/// EKS gives some unset fields as empty text.
pub fn unless_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// An input as a plan shows it.
pub fn shown(input: &Input) -> &str {
    match input {
        Input::Known(value) => value,
        Input::Output { .. } => FieldChange::UNKNOWN,
    }
}

/// What a field becomes when a step that changes it from `was` to `wanted` finds it `live`. A field
/// that the step does not change keeps its live value. `None` if someone else has changed it too.
pub fn rebased<T: PartialEq + Clone>(was: &T, wanted: &T, live: &T) -> Option<T> {
    match was == wanted {
        true => Some(live.clone()),
        false => (live == was || live == wanted).then(|| wanted.clone()),
    }
}

/// JSON or YAML text as a value. Text that is neither stands for itself.
pub fn parsed(text: &str) -> Value {
    let parsed = serde_json::from_str(text).or_else(|_| serde_saphyr::from_str(text));
    parsed.unwrap_or_else(|_| text.into())
}
