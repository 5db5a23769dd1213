//! What a deployed template says of its IAM roles, in the terms in which IAM describes them.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::template::items;

const ROLE: &str = "AWS::IAM::Role";

/// What `Ref` gives in one stack: its pseudo parameters, and its resources' physical IDs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Refs(pub BTreeMap<String, String>);

/// A role of a template, with all that the template's other resources give it. What only
/// CloudFormation can work out is left out, and so is never compared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeclaredRole {
    pub logical_id: String,
    /// The name that the template gives it. Another one is another role.
    pub fixed_name: Value,
    pub path: Option<String>,
    pub trust: Option<Value>,
    pub boundary: Option<String>,
    /// ARNs.
    pub managed: BTreeSet<String>,
    /// Documents by name.
    pub inline: BTreeMap<String, Option<Value>>,
    /// Whether it has a policy whose name cannot be told.
    pub has_unknown_policy: bool,
    /// The names of the stack's instance profiles that hold it.
    pub profiles: BTreeSet<String>,
    pub tags: Tags,
    pub is_retained: bool,
}

/// A template's resources of one type, each with its logical ID.
pub fn of_type<'a>(
    template: &'a Value,
    kind: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    template["Resources"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(move |(_, it)| it["Type"] == kind)
}

impl Refs {
    /// `None` if any part of it cannot be worked out.
    fn resolve(&self, template: &Value, value: &Value) -> Option<Value> {
        let each = |inner| self.resolve(template, inner);
        match value {
            Value::String(text) if text.contains("{{resolve:") => None,
            Value::Array(items) => items.iter().map(each).collect(),
            Value::Object(map) => match map.iter().next().filter(|_| map.len() == 1) {
                Some((name, id)) if name == "Ref" => {
                    Some(self.0.get(id.as_str()?)?.as_str().into())
                }
                Some((name, text)) if name == "Fn::Sub" => self.substitute(text.as_str()?),
                Some((name, keys)) if name == "Fn::FindInMap" => {
                    let keys = each(keys)?;
                    let find = |map: &Value, key: &Value| map.get(key.as_str()?).cloned();
                    items(&keys)
                        .iter()
                        .try_fold(template["Mappings"].clone(), |map, key| find(&map, key))
                }
                Some((name, _)) if name.starts_with("Fn::") => None,
                _ => map.iter().map(|(key, inner)| Some((key.clone(), each(inner)?))).collect(),
            },
            _ => Some(value.clone()),
        }
    }

    fn substitute(&self, mut rest: &str) -> Option<Value> {
        let mut text = String::new();
        while let Some((before, variable)) = rest.split_once("${") {
            let (name, after) = variable.split_once('}')?;
            text += before;
            text += &match name.strip_prefix('!') {
                Some(literal) => format!("${{{literal}}}"),
                None => self.0.get(name)?.clone(),
            };
            rest = after;
        }
        Some((text + rest).into())
    }

    fn text(&self, template: &Value, value: &Value) -> Option<String> {
        self.resolve(template, value)?.as_str().map(str::to_owned)
    }
}

impl DeclaredRole {
    pub fn all_in(template: &Value, refs: &Refs) -> Vec<Self> {
        of_type(template, ROLE).map(|(id, role)| Self::read(template, refs, id, role)).collect()
    }

    fn read(template: &Value, refs: &Refs, id: &str, resource: &Value) -> Self {
        let (role, text) = (&resource["Properties"], |value| refs.text(template, value));
        let document = |value| refs.resolve(template, value).filter(Value::is_object);
        let holding = |kind| {
            of_type(template, kind).filter(|(_, it)| {
                items(&it["Properties"]["Roles"]).iter().any(|held| held["Ref"] == id)
            })
        };
        let made = |kind| holding(kind).filter_map(|(id, _)| refs.0.get(id).cloned());
        let apart = holding("AWS::IAM::Policy").map(|(_, it)| it);
        let (certain, conditional): (Vec<_>, Vec<_>) =
            apart.partition(|it| it["Condition"].is_null());
        let policies: Vec<&Value> = certain
            .into_iter()
            .map(|it| &it["Properties"])
            .chain(items(&role["Policies"]))
            .collect();
        let inline: BTreeMap<_, _> = (policies.iter())
            .filter_map(|it| Some((text(&it["PolicyName"])?, document(&it["PolicyDocument"]))))
            .collect();
        let tags = items(&role["Tags"]).iter();
        Self {
            logical_id: id.to_owned(),
            fixed_name: role["RoleName"].clone(),
            path: text(&role["Path"]),
            trust: document(&role["AssumeRolePolicyDocument"]),
            boundary: text(&role["PermissionsBoundary"]),
            managed: (items(&role["ManagedPolicyArns"]).iter().filter_map(text))
                .chain(made("AWS::IAM::ManagedPolicy"))
                .collect(),
            has_unknown_policy: inline.len() < policies.len() || !conditional.is_empty(),
            inline,
            profiles: made("AWS::IAM::InstanceProfile").collect(),
            tags: tags.filter_map(|tag| text(&tag["Key"]).zip(text(&tag["Value"]))).collect(),
            is_retained: resource["DeletionPolicy"].as_str().is_some_and(|it| it != "Delete"),
        }
    }

    /// The same role in another template of its stack, unless that deletes or replaces it.
    pub fn kept_in(&self, template: &Value, refs: &Refs) -> Option<Self> {
        let is_it =
            |it: &Self| it.logical_id == self.logical_id && it.fixed_name == self.fixed_name;
        Self::all_in(template, refs).into_iter().find(is_it)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_only_cloudformation_knows_is_left_out() {
        let policy = |name: Value, resource: Value| {
            let document = json!({"Statement": [{"Resource": resource}]});
            let properties =
                json!({"PolicyName": name, "Roles": [{"Ref": "It"}], "PolicyDocument": document});
            json!({"Type": "AWS::IAM::Policy", "Properties": properties})
        };
        let arns = json!([{"Fn::Sub": "arn:${AWS::Partition}:a"}, {"Fn::ImportValue": "b"}]);
        let template = json!({"Resources": {
            "It": {"Type": ROLE, "Properties": {"ManagedPolicyArns": arns}},
            "Plain": policy(json!("plain"), json!({"Fn::Sub": "${!aws:username}"})),
            "Late": policy(json!("late"), json!({"Fn::GetAtt": ["Queue", "Arn"]})),
            "Nameless": policy(json!({"Fn::Sub": "${Parameter}"}), json!("*")),
        }});
        let refs = Refs([("AWS::Partition".to_owned(), "aws".to_owned())].into());
        let role = DeclaredRole::all_in(&template, &refs).remove(0);
        assert_eq!(role.managed, ["arn:aws:a".to_owned()].into());
        let plain = json!({"Statement": [{"Resource": "${aws:username}"}]});
        assert_eq!(json!(role.inline), json!({"late": null, "plain": plain}));
        assert!(role.has_unknown_policy);
    }
}
