//! The lengths, ranges, patterns and enums of AWS's API models, which `scripts/api_limits.py` takes
//! from botocore. AWS checks them before a service sees the request.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::fields::{Fields, scalar};

static MODELS: LazyLock<HashMap<String, Model>> =
    LazyLock::new(|| serde_json::from_str(include_str!("limits.json")).unwrap_or_default());

#[derive(Deserialize)]
struct Model {
    /// The shape of each action's input, and of each resource type's properties.
    inputs: HashMap<String, String>,
    shapes: HashMap<String, Shape>,
}

/// The least and the most.
type Bounds = (Option<i64>, Option<i64>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Shape {
    /// By name, in lower case.
    members: HashMap<String, String>,
    required: Vec<String>,
    item: Option<String>,
    key: Option<String>,
    value: Option<String>,
    size: Bounds,
    length: Bounds,
    range: Bounds,
    pattern: Option<String>,
    #[serde(rename = "enum")]
    choices: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

/// Checks a request. `service` is the name in its signature.
pub fn check_request(service: &str, action: &str, input: &Value) -> Result<()> {
    let model = match service {
        "elasticloadbalancing" if input["Version"] == "2012-06-01" => "elb",
        "elasticloadbalancing" => "elbv2",
        other => other,
    };
    let code = match service {
        "ec2" => "InvalidParameterValue",
        "eks" if action.ends_with("agResource") => "BadRequestException",
        "eks" | "logs" => "InvalidParameterException",
        "kms" | "secretsmanager" | "servicequotas" | "ssm" => "ValidationException",
        _ => "ValidationError",
    };
    check(model, action, input, true).map_err(|message| ApiError::new(code, message))
}

/// Checks those of a resource's properties that its handler passes on under the same name.
pub fn check_resource(kind: &str, properties: &Value) -> Result<()> {
    let model = kind.split("::").nth(1).unwrap_or_default().to_lowercase();
    check(&model, kind, properties, false).map_err(ApiError::validation)
}

fn check(model: &str, input: &str, value: &Value, is_request: bool) -> Result<(), String> {
    let Some(model) = MODELS.get(model) else { return Ok(()) };
    Checker { model, is_request }.check(model.inputs.get(input), "", value)
}

fn broken(path: &str, rule: &str) -> String {
    // AWS names each member with a small first letter.
    let members = path.split('.').filter(|it| !it.is_empty()).map(|name| {
        let mut letters = name.chars();
        letters.next().map(|it| it.to_ascii_lowercase()).into_iter().chain(letters).collect()
    });
    format!(
        "1 validation error detected: Value at '{}' failed to satisfy constraint: Member must {rule}",
        members.collect::<Vec<String>>().join(".")
    )
}

fn within((least, most): Bounds, what: &str, number: i64, path: &str) -> Result<(), String> {
    match (least.filter(|least| number < *least), most.filter(|most| number > *most)) {
        (Some(it), _) => Err(broken(path, &format!("have {what} greater than or equal to {it}"))),
        (_, Some(it)) => Err(broken(path, &format!("have {what} less than or equal to {it}"))),
        _ => Ok(()),
    }
}

fn length(bounds: Bounds, length: usize, path: &str) -> Result<(), String> {
    within(bounds, "length", length.try_into().unwrap_or(i64::MAX), path)
}

impl Shape {
    fn regex(&self) -> Option<&Regex> {
        let compile = || Regex::new(&format!("^(?s:{})$", self.pattern.as_ref()?)).ok();
        self.compiled.get_or_init(compile).as_ref()
    }

    fn check_text(&self, path: &str, text: &str) -> Result<(), String> {
        length(self.length, text.chars().count(), path)?;
        text.parse().map_or(Ok(()), |number| within(self.range, "value", number, path))?;
        if !self.choices.is_empty() && !self.choices.iter().any(|it| it == text) {
            let rule = format!("satisfy enum value set: [{}]", self.choices.join(", "));
            return Err(broken(path, &rule));
        }
        match self.pattern.as_ref().filter(|_| self.regex().is_some_and(|it| !it.is_match(text))) {
            Some(it) => Err(broken(path, &format!("satisfy regular expression pattern: {it}"))),
            None => Ok(()),
        }
    }
}

struct Checker<'a> {
    model: &'a Model,
    /// A handler fills in required members, and leaves out properties that are empty.
    is_request: bool,
}

impl Checker<'_> {
    fn check(&self, shape: Option<&String>, path: &str, value: &Value) -> Result<(), String> {
        let Some(shape) = shape.and_then(|name| self.model.shapes.get(name)) else { return Ok(()) };
        match value {
            Value::Array(items) => {
                length(shape.size, items.len(), path)?;
                items.iter().enumerate().try_for_each(|(index, item)| {
                    self.check(shape.item.as_ref(), &format!("{path}.{}.member", index + 1), item)
                })
            }
            Value::Object(members) => {
                let missing = shape.required.iter().find(|it| self.is_request && !value.has(it));
                if let Some(name) = missing {
                    return Err(broken(&format!("{path}.{name}"), "not be null"));
                }
                length((None, shape.size.1), members.len(), path)?;
                members.iter().try_for_each(|(key, member)| {
                    self.check(shape.key.as_ref(), path, &key.as_str().into())?;
                    self.check(shape.value.as_ref(), path, member)?;
                    let is_empty = *member == "" || member.as_array().is_some_and(Vec::is_empty);
                    let of_member = shape.members.get(&key.to_lowercase());
                    let of_member = of_member.filter(|_| self.is_request || !is_empty);
                    self.check(of_member, &format!("{path}.{key}"), member)
                })
            }
            _ => scalar(value).map_or(Ok(()), |text| shape.check_text(path, &text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_table_is_read_and_each_pattern_compiles() {
        assert!(MODELS["eks"].inputs.contains_key("CreateNodegroup"));
        let shapes = MODELS.values().flat_map(|model| model.shapes.values());
        let unusable = shapes.filter(|it| it.regex().is_none()).filter_map(|it| it.pattern.clone());
        assert_eq!(unusable.collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn requests_and_resources_are_held_to_the_models() {
        let policy =
            |name: &str| json!({"RoleName": "a", "PolicyName": name, "PolicyDocument": "{}"});
        let put =
            |input: Value| check_request("iam", "PutRolePolicy", &input).map_err(|it| it.message);
        assert_eq!(put(policy(&"a".repeat(128))), Ok(()));
        assert!(put(policy(&"a".repeat(129))).unwrap_err().ends_with("equal to 128"));
        assert!(put(policy("a b")).unwrap_err().contains("regular expression"));
        assert!(put(json!({"RoleName": "a"})).unwrap_err().ends_with("not be null"));

        let group = |properties| check_resource("AWS::EKS::Nodegroup", &properties).is_ok();
        assert!(group(json!({"Labels": {"a": "b"}, "ScalingConfig": {"MinSize": "0"}})));
        assert!(!group(json!({"Labels": {"a": ""}})));
        assert!(!group(json!({"ScalingConfig": {"MaxSize": "0"}})));
        assert!(!group(json!({"Taints": [{"Effect": "NoSchedule"}]})));
    }
}
