//! Which of a stack's outputs and failure reasons may hold a secret.
//!
//! CloudFormation masks a NoEcho parameter only where it lists parameters. So the template is read
//! for where secrets flow: from NoEcho parameters, secure dynamic references and secret attributes,
//! through properties and nested stacks, to outputs. No value is needed, and none is searched for.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_aws::{AwsError, StackReason};
use keelctl_plan::{FieldChange, Outputs};
use serde_json::Value;

use crate::evaluate::{entries, is_no_echo, walk};
use crate::events::NESTED_STACK;
use crate::nested::{path_in, templates_of};
use crate::observe::is_mask;
use crate::spec::{Given, GivenValue};
use crate::{LiveStack, Stack, StackEvent, Stacks};

const HIDDEN_REASON: &str =
    "(hidden), as it may quote a secret; `keelctl stack explain --show-secrets` prints it";

/// How the names of secret attributes end, as `SecretAccessKey` and `ClientSecret` do.
const SECRET_ATTRIBUTES: [&str; 9] = [
    "AccessKey",
    "ApiKey",
    "AuthKey",
    "Credentials",
    "Password",
    "PrivateKey",
    "Secret",
    "SecretKey",
    "Token",
];

/// Replaces a reason, unless it is one that quotes no value.
pub(crate) fn hide_reason(reason: &mut String) {
    if !StackReason(reason).quotes_no_value() {
        HIDDEN_REASON.clone_into(reason);
    }
}

/// A plain `ssm` reference cannot read a SecureString. Every other kind is for secrets.
fn has_secure_reference(text: &str) -> bool {
    text.split("{{resolve:").skip(1).any(|rest| !rest.starts_with("ssm:"))
}

/// What of one stack must not be shown unasked. The default hides nothing.
#[derive(Clone, Debug, Default)]
pub struct Secrecy {
    /// Decides for what the template does not have, such as a resource of an earlier one.
    has_secrets: bool,
    outputs: BTreeMap<String, bool>,
    /// By path, through nested stacks.
    resources: BTreeMap<String, bool>,
    /// The resources whose very name is built from a secret.
    names: BTreeSet<String>,
    /// The secret parameters of each nested stack, by its path.
    passed: BTreeMap<String, BTreeSet<String>>,
}

impl Secrecy {
    /// For a stack whose template cannot be read.
    pub(crate) fn total() -> Self {
        Self { has_secrets: true, ..Self::default() }
    }

    /// `nested` has the templates of nested stacks, by path.
    pub(crate) fn of(template: &Value, nested: &BTreeMap<String, Value>) -> Self {
        Self::at("", template, nested, no_echo_keys(template))
    }

    /// The same, where one of the parameters' `values` may be a secure reference.
    pub(crate) fn with_values(
        template: &Value,
        nested: &BTreeMap<String, Value>,
        values: &BTreeMap<String, String>,
    ) -> Self {
        let mut keys = no_echo_keys(template);
        let given = values.iter().filter(|(_, value)| has_secure_reference(value));
        keys.extend(given.map(|(key, _)| key.clone()));
        Self::at("", template, nested, keys)
    }

    fn at(
        path: &str,
        template: &Value,
        nested: &BTreeMap<String, Value>,
        parameters: BTreeSet<String>,
    ) -> Self {
        if !template.is_object() {
            return Self::total();
        }
        let (properties, children) = Default::default();
        let mut flow = Flow { template, parameters, properties, children };
        // A secret passes from one resource to the next, so go round until it reaches no more.
        while flow.spread(path, nested) {}
        flow.into_secrecy()
    }

    /// Whether the output of this name may hold a secret.
    pub fn hides_output(&self, key: &str) -> bool {
        self.outputs.get(key).copied().unwrap_or(self.has_secrets)
    }

    /// Whether AWS may quote a secret when it speaks of this resource, such as `Network/Vpc`.
    pub fn hides_reason(&self, path: &str) -> bool {
        self.resources.get(path).copied().unwrap_or(self.has_secrets)
    }

    /// Puts `(hidden)` in place of each secret output.
    pub fn hide_in_outputs(&self, outputs: &mut Outputs) {
        for (_, value) in outputs.iter_mut().filter(|(key, _)| self.hides_output(key)) {
            FieldChange::HIDDEN.clone_into(value);
        }
    }

    /// Hides a reason that the stack gives for itself.
    pub fn hide_in_stack_reason(&self, reason: &mut Option<String>) {
        reason.iter_mut().filter(|_| self.has_secrets).for_each(hide_reason);
    }

    /// Hides the event's reason and physical ID, where they may hold a secret.
    pub fn hide_in_event(&self, event: &mut StackEvent) {
        if event.is_about_stack {
            return self.hide_in_stack_reason(&mut event.reason);
        }
        if self.hides_reason(&event.logical_id) {
            event.reason.iter_mut().for_each(hide_reason);
        }
        if self.names.contains(&event.logical_id) {
            event.physical_id.iter_mut().for_each(|id| FieldChange::HIDDEN.clone_into(id));
        }
    }

    fn absorb(&mut self, other: Secrecy) {
        self.has_secrets |= other.has_secrets;
        self.names.extend(other.names);
        for (path, is_secret) in other.resources {
            *self.resources.entry(path).or_default() |= is_secret;
        }
    }
}

pub(crate) fn no_echo_keys(template: &Value) -> BTreeSet<String> {
    let secret = entries(&template["Parameters"]).filter(|(_, it)| is_no_echo(it));
    secret.map(|(key, _)| key.clone()).collect()
}

/// How far secrets are known to reach in one template.
struct Flow<'a> {
    template: &'a Value,
    parameters: BTreeSet<String>,
    /// By logical ID, the properties that hold one.
    properties: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// By logical ID, each nested stack's secret parameters and what follows from those.
    children: BTreeMap<&'a str, (BTreeSet<String>, Secrecy)>,
}

impl Flow<'_> {
    /// True if a secret got further.
    fn spread(&mut self, path: &str, nested: &BTreeMap<String, Value>) -> bool {
        let (template, mut has_spread) = (self.template, false);
        for (id, resource) in entries(&template["Resources"]) {
            let secret = entries(&resource["Properties"]).filter(|(_, it)| self.is_secret(it));
            let secret: BTreeSet<&str> = secret.map(|(name, _)| name.as_str()).collect();
            if !secret.is_empty() && self.properties.get(id.as_str()) != Some(&secret) {
                self.properties.insert(id, secret);
                has_spread = true;
            }
            let path = path_in(path, id);
            let Some(child) = nested.get(&path) else { continue };
            let passed = entries(&resource["Properties"]["Parameters"]);
            let mut keys = no_echo_keys(child);
            keys.extend(passed.filter(|(_, it)| self.is_secret(it)).map(|(key, _)| key.clone()));
            if self.children.get(id.as_str()).is_none_or(|(known, _)| *known != keys) {
                self.children.insert(id, (keys.clone(), Secrecy::at(&path, child, nested, keys)));
                has_spread = true;
            }
        }
        has_spread
    }

    fn is_secret(&self, value: &Value) -> bool {
        let mut found = false;
        walk(value, &mut |value| {
            let (read, sub) = (&value["Fn::GetAtt"], &value["Fn::Sub"]);
            let variables = sub.as_str().or(sub[0].as_str()).unwrap_or_default().split("${");
            let mut variables = variables.skip(1).filter_map(|rest| rest.split_once('}'));
            found |= value.as_str().is_some_and(has_secure_reference)
                || value["Ref"].as_str().is_some_and(|name| self.is_secret_name(name))
                || variables.any(|(name, _)| self.is_secret_name(name.trim()))
                || read[0].as_str().is_some_and(|id| {
                    let parts = read.as_array().into_iter().flatten().skip(1);
                    let parts: Vec<_> = parts.filter_map(Value::as_str).collect();
                    self.is_secret_attribute(id, &parts.join("."))
                });
        });
        found
    }

    /// Of a parameter, a resource, or `Resource.Attribute`.
    fn is_secret_name(&self, name: &str) -> bool {
        match name.split_once('.') {
            Some((id, attribute)) => self.is_secret_attribute(id, attribute),
            None => {
                let default = self.template["Parameters"][name]["Default"].as_str();
                self.parameters.contains(name)
                    || default.is_some_and(has_secure_reference)
                    || self.is_named_by_secret(name)
            }
        }
    }

    fn type_of(&self, id: &str) -> &str {
        self.template["Resources"][id]["Type"].as_str().unwrap_or_default()
    }

    fn is_named_by_secret(&self, id: &str) -> bool {
        let noun = self.type_of(id).rsplit("::").next().unwrap_or_default();
        let mut secret = self.properties.get(id).into_iter().flatten();
        secret.any(|name| matches!(name.strip_prefix(noun).unwrap_or(name), "Name" | "Identifier"))
    }

    /// A database's endpoint is no secret for its password being one. A parameter's `Value` is.
    fn is_secret_attribute(&self, id: &str, attribute: &str) -> bool {
        let (kind, secret) = (self.type_of(id), self.properties.get(id));
        if kind == NESTED_STACK {
            return match (self.children.get(id), attribute.strip_prefix("Outputs.")) {
                (Some((_, child)), Some(key)) => child.hides_output(key),
                _ => secret.is_some(),
            };
        }
        // A custom resource may give back anything that it was given.
        let is_custom = kind.starts_with("Custom::") || kind.ends_with("::CustomResource");
        let property = attribute.split('.').next().unwrap_or_default();
        let lower = attribute.to_lowercase();
        SECRET_ATTRIBUTES.iter().any(|end| lower.ends_with(&end.to_lowercase()))
            || secret.is_some_and(|secret| is_custom || secret.contains(property))
            || self.is_named_by_secret(id)
    }

    fn into_secrecy(self) -> Secrecy {
        let ids = || entries(&self.template["Resources"]).map(|(id, _)| id.clone());
        let outputs = entries(&self.template["Outputs"]);
        let mut secrecy = Secrecy {
            has_secrets: !self.parameters.is_empty() || !self.properties.is_empty(),
            outputs: outputs.map(|(key, it)| (key.clone(), self.is_secret(it))).collect(),
            resources: ids().map(|id| (id.clone(), self.properties.contains_key(&*id))).collect(),
            names: ids().filter(|id| self.is_named_by_secret(id)).collect(),
            passed: BTreeMap::new(),
        };
        secrecy.has_secrets |= secrecy.outputs.values().any(|is_secret| *is_secret);
        for (id, (keys, child)) in self.children {
            secrecy.passed.insert(id.to_owned(), keys);
            secrecy
                .passed
                .extend(child.passed.into_iter().map(|(path, it)| (path_in(id, &path), it)));
            secrecy.has_secrets |= child.has_secrets;
            let inner = child.resources.into_iter();
            secrecy.resources.extend(inner.map(|(path, it)| (path_in(id, &path), it)));
        }
        secrecy
    }
}

impl Stack {
    /// What is secret once this stack is deployed, if its own template is enough to tell.
    pub fn secrecy(&self) -> Option<Secrecy> {
        let is_plain = |given: &Given| matches!(&given.value, GivenValue::Text(text) if !has_secure_reference(text));
        let template = self.template.value();
        (!self.may_nest() && self.parameters.values().all(is_plain))
            .then(|| Secrecy::at("", template, &BTreeMap::new(), no_echo_keys(template)))
    }
}

impl LiveStack {
    /// Why it has its status, unless that may quote a NoEcho value. It needs no template.
    pub fn shown_reason(&self) -> Option<String> {
        let mut reason = self.status_reason.clone();
        if self.parameters.values().any(|value| is_mask(value)) {
            reason.iter_mut().for_each(hide_reason);
        }
        reason
    }
}

impl Stacks {
    /// The parameters of a nested stack that the stacks around it fill with a secret.
    async fn passed_secrets(&self, stack: &LiveStack) -> Result<BTreeSet<String>, AwsError> {
        let Some(root) = &stack.root_id else { return Ok(BTreeSet::new()) };
        let template = self.processed_template(root, None).await?;
        let children = self.children(root, &template).await?;
        let mut passed = Secrecy::of(&template, &templates_of(&children)).passed;
        let own = children.iter().find(|it| it.id == stack.id);
        Ok(own.and_then(|it| passed.remove(&it.path)).unwrap_or_default())
    }

    /// Reads the deployed template, and those nested in it, for what they build from secrets.
    pub async fn secrecy(&self, stack: &LiveStack) -> Result<Secrecy, AwsError> {
        self.secrecy_beyond(stack, (&BTreeSet::new(), &BTreeSet::new())).await
    }

    /// The same, but for the `known` parameters, whose values the caller takes out itself. The
    /// `taken` ones are secrets too.
    pub(crate) async fn secrecy_beyond(
        &self,
        stack: &LiveStack,
        (known, taken): (&BTreeSet<String>, &BTreeSet<String>),
    ) -> Result<Secrecy, AwsError> {
        let template = self.processed_template(&stack.id, None).await?;
        let nested = templates_of(&self.children(&stack.id, &template).await?);
        let passed = &self.passed_secrets(stack).await? | taken;
        let of = |template: &Value| {
            let mut keys = &(&no_echo_keys(template) | &passed) - known;
            let given = stack.parameters.iter().filter(|(_, value)| has_secure_reference(value));
            keys.extend(given.map(|(key, _)| key.clone()));
            Secrecy::at("", template, &nested, keys)
        };
        let mut secrecy = of(&template);
        // After a rollback, only the change set still has the template that failed. AWS may have
        // dropped it, and then the deployed one is all that there is to go by.
        if stack.status.as_str().starts_with("UPDATE_ROLLBACK")
            && let Some(id) = &stack.change_set
            && let Ok(failed) = self.processed_template(&stack.id, Some(id)).await
        {
            secrecy.absorb(of(&failed));
        }
        Ok(secrecy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nested::parsed;

    const ROOT: &str = "
Parameters:
  Password: {Type: String, NoEcho: true}
  Plain: {Type: String}
Resources:
  Copy: {Type: AWS::SSM::Parameter, Properties: {Value: !GetAtt Stored.Value}}
  Stored: {Type: AWS::SSM::Parameter, Properties: {Value: !Ref Password}}
  Database:
    Type: AWS::RDS::DBInstance
    Properties: {MasterUserPassword: '{{resolve:secretsmanager:db}}'}
  Machine: {Type: AWS::EC2::Instance, Properties: {ImageId: '{{resolve:ssm:/image}}'}}
  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: !Ref Password}}
  Key: {Type: AWS::IAM::AccessKey}
  Child:
    Type: AWS::CloudFormation::Stack
    Properties: {Parameters: {In: !Ref Password, Other: !Ref Plain}}
Outputs:
  SecretDirect: {Value: !Ref Password}
  SecretInText: {Value: !Sub 'db://app:${Password}@host'}
  SecretPassedOn: {Value: !GetAtt Copy.Value}
  SecretAttribute: {Value: !Sub '${Key.SecretAccessKey}'}
  SecretName: {Value: !GetAtt Queue.Arn}
  SecretNested: {Value: !GetAtt Child.Outputs.Echo}
  Escaped: {Value: !Sub '${!Password}'}
  Endpoint: {Value: !GetAtt Database.Endpoint.Address}
  SecretsArn: {Value: !GetAtt Database.MasterUserSecret.SecretArn}
  KeyId: {Value: !Ref Key}
  Path: {Value: !Ref Stored}
  Nested: {Value: !GetAtt Child.Outputs.Word}
";
    const CHILD: &str = "
Parameters: {In: {Type: String}, Other: {Type: String}}
Resources:
  Inner: {Type: AWS::SSM::Parameter, Properties: {Value: !Ref In}}
  Topic: {Type: AWS::SNS::Topic}
Outputs: {Echo: {Value: !Ref In}, Word: {Value: !Ref Other}}
";

    fn secret(all: &BTreeMap<String, bool>) -> Vec<&str> {
        all.iter().filter(|(_, is_secret)| **is_secret).map(|(key, _)| key.as_str()).collect()
    }

    #[test]
    fn a_secret_is_followed_through_resources_and_nested_stacks_and_no_further() {
        let secrecy = Secrecy::of(&parsed(ROOT), &[("Child".to_owned(), parsed(CHILD))].into());
        assert_eq!(
            secret(&secrecy.outputs),
            [
                "SecretAttribute",
                "SecretDirect",
                "SecretInText",
                "SecretName",
                "SecretNested",
                "SecretPassedOn"
            ]
        );
        assert_eq!(
            secret(&secrecy.resources),
            ["Child", "Child/Inner", "Copy", "Database", "Queue", "Stored"]
        );
    }

    #[test]
    fn what_the_template_does_not_tell_is_hidden_if_there_may_be_a_secret() {
        let hides = |text| Secrecy::of(&parsed(text), &BTreeMap::new()).hides_reason("Removed");
        assert_eq!([ROOT, "not a template", CHILD].map(hides), [true, true, false]);
    }
}
