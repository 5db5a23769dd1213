//! Finding the names of other things in a template or a request.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// The parts of a policy that may name what does not exist.
const UNCHECKED_KEYS: [&str; 4] = ["Resource", "NotResource", "Condition", "Tags"];

/// The names in a template or a request.
#[derive(Default)]
pub struct Mentions {
    /// The parts of its ARNs.
    in_arns: BTreeSet<String>,
    /// Its other texts, each with the keys that it is under, in lower case.
    plain: BTreeMap<String, BTreeSet<String>>,
}

impl Mentions {
    /// Those of a template or a request.
    pub fn of(value: &Value) -> Self {
        let (mut found, mut open) = (Self::default(), vec![("", value)]);
        while let Some((key, value)) = open.pop() {
            match value {
                Value::String(text) => found.add(key, text),
                Value::Array(items) => open.extend(items.iter().map(|item| (key, item))),
                Value::Object(entries) => open.extend(
                    entries.iter().filter(|(key, _)| !UNCHECKED_KEYS.contains(&key.as_str())).map(
                        |(inner, it)| (if inner.starts_with("Fn::") { key } else { inner }, it),
                    ),
                ),
                _ => {}
            }
        }
        found
    }

    fn add(&mut self, key: &str, text: &str) {
        // What follows the account in an ARN that is joined from pieces starts with a colon.
        if text.starts_with("arn:") || text.starts_with(':') {
            let resource = text.rsplit(':').next().unwrap_or_default();
            self.in_arns.extend(resource.rsplit('/').next().map(str::to_owned));
        }
        self.plain.entry(text.to_owned()).or_default().insert(key.to_lowercase());
        for reference in text.split("{{resolve:").skip(1) {
            let name = reference.split([':', '}']).nth(1).unwrap_or_default().to_owned();
            self.plain.entry(name).or_default().extend(["parameter", "secret"].map(str::to_owned));
        }
    }

    /// Whether it names what has this physical ID.
    pub fn thing(&self, resource_type: &str, id: &str) -> bool {
        self.name(resource_type, id) || (is_distinctive(id) && self.plain.contains_key(id))
    }

    /// A bare name counts only under a key that tells its sort, as `ClusterName` does.
    pub fn name(&self, resource_type: &str, name: &str) -> bool {
        let noun = match resource_type.rsplit("::").next().unwrap_or_default() {
            "KeyPair" => "key".to_owned(),
            noun => noun.to_lowercase(),
        };
        self.in_arns.contains(name)
            || self.plain.get(name).is_some_and(|keys| keys.iter().any(|key| key.contains(&noun)))
    }
}

/// Whether an ID is one that nothing else could be called by chance.
pub fn is_distinctive(id: &str) -> bool {
    let tail = id.rsplit('-').next().unwrap_or_default();
    id.contains(':')
        || (tail.len() >= 8 && tail != id && tail.chars().all(|it| it.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_thing_is_named_by_its_arn_or_under_a_key_of_its_sort() {
        let names = |kind: &str, value: Value| Mentions::of(&value).name(kind, "shop");
        let (role, cluster) = ("AWS::IAM::Role", "AWS::EKS::Cluster");
        assert!(names(role, json!({"PrincipalArn": "arn:aws:iam::123456789012:role/team/shop"})));
        assert!(names(
            role,
            json!({"Arn": {"Fn::Sub": "arn:aws:iam::${AWS::AccountId}:role/shop"}})
        ));
        assert!(names(
            role,
            json!({"Arn": {"Fn::Join": ["", ["arn:aws:iam::", {}, ":role/shop"]]}})
        ));
        assert!(names(role, json!({"Roles": ["shop"]})));
        assert!(names(cluster, json!({"ClusterName": "shop"})));
        assert!(names("AWS::SSM::Parameter", json!({"Value": "x{{resolve:ssm:shop}}"})));

        assert!(!names(cluster, json!({"QueueName": "shop", "Value": "shop"})));
        assert!(!names(role, json!({"Resource": "arn:aws:iam::123456789012:role/shop"})));
        assert!(!names(role, json!({"Arn": "arn:aws:iam::123456789012:role/shop-admin"})));
    }
}
