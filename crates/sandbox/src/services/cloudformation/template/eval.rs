//! Evaluates expressions: references, conditions and substitution.

use std::cell::RefCell;

use serde_json::{Map, Value, json};

use super::functions;
use super::unknown::{UNKNOWN, is_unknown};
use crate::error::{Result, invalid};
use crate::fields::{Fields, same, scalar};
use crate::regions::Region;
use crate::services::cloudformation::resources;
use crate::services::cloudformation::state::{CloudFormation, Definition, Resource, Stack};

/// Something that an expression read.
#[derive(Debug, Clone, PartialEq)]
pub enum Use {
    Parameter(String),
    Resource(String),
    Attribute(String, String),
    Import(String),
}

impl Use {
    pub fn resource(&self) -> Option<String> {
        match self {
            Use::Resource(id) | Use::Attribute(id, _) => Some(id.clone()),
            _ => None,
        }
    }
}

pub struct Scope<'a> {
    region: &'static Region,
    stack: &'a Stack,
    definition: &'a Definition,
    /// The region's other stacks. Without them, all that is read from those is unknown.
    others: Option<&'a CloudFormation>,
    /// Resources that exist, but that are about to be replaced.
    pub replaced: Vec<String>,
    /// A change set takes an export that is missing for unknown. Only its execution fails.
    pub is_planning: bool,
    /// So it does an attribute that an output reads, and that the type lacks.
    pub defers_attributes: bool,
    uses: RefCell<Vec<Use>>,
    open_conditions: RefCell<Vec<String>>,
}

impl<'a> Scope<'a> {
    pub fn new(
        region: &'static Region,
        stack: &'a Stack,
        definition: &'a Definition,
        others: Option<&'a CloudFormation>,
    ) -> Self {
        Scope {
            region,
            stack,
            definition,
            others,
            replaced: Vec::new(),
            is_planning: false,
            defers_attributes: false,
            uses: RefCell::default(),
            open_conditions: RefCell::default(),
        }
    }

    /// A value, and what was read to get it.
    pub fn trace(&self, expression: &Value) -> Result<(Value, Vec<Use>)> {
        self.uses.take();
        Ok((self.eval(expression)?, self.uses.take()))
    }

    /// `AWS::NoValue` gives null, and is dropped from the list or map around it.
    pub fn eval(&self, expression: &Value) -> Result<Value> {
        match expression {
            Value::Array(items) => {
                let values = items.iter().map(|item| self.eval(item));
                values.filter(|value| !matches!(value, Ok(Value::Null))).collect()
            }
            Value::Object(map) => {
                if let Some((name, argument)) = map
                    .iter()
                    .next()
                    .filter(|(key, _)| map.len() == 1 && (*key == "Ref" || key.starts_with("Fn::")))
                {
                    return self.call(name, argument);
                }
                let mut values = Map::new();
                for (key, item) in map {
                    values.extend(
                        Some(self.eval(item)?)
                            .filter(|value| !value.is_null())
                            .map(|value| (key.clone(), value)),
                    );
                }
                Ok(Value::Object(values))
            }
            other => Ok(other.clone()),
        }
    }

    /// Whether a resource or an output is switched on.
    pub fn applies(&self, declaration: &Value) -> Result<bool> {
        declaration.text("Condition").map_or(Ok(true), |name| self.condition(&name))
    }

    pub fn condition(&self, name: &str) -> Result<bool> {
        let Some(expression) = self.definition.template["Conditions"].get(name) else {
            invalid!(
                "Template format error: Unresolved dependencies [{name}]. Cannot reference a condition that is not defined"
            );
        };
        if self.open_conditions.borrow().iter().any(|open| open == name) {
            invalid!("Template format error: Circular dependency between conditions: [{name}]");
        }
        self.open_conditions.borrow_mut().push(name.to_owned());
        let result = self.test(expression);
        self.open_conditions.borrow_mut().pop();
        result
    }

    fn test(&self, expression: &Value) -> Result<bool> {
        let Some((name, argument)) = expression.entries().next() else {
            return match scalar(expression).as_deref() {
                Some(text @ ("true" | "false")) => Ok(text == "true"),
                _ => invalid!(
                    "Template format error: Conditions can only be boolean operations on parameters and other conditions"
                ),
            };
        };
        let each =
            |items: &[Value]| items.iter().map(|item| self.test(item)).collect::<Result<Vec<_>>>();
        match (name.as_str(), argument.as_str(), expression.list(name)) {
            ("Condition", Some(name), _) => self.condition(name),
            ("Fn::Not", _, [inner]) => Ok(!self.test(inner)?),
            ("Fn::And", _, items @ [_, _, ..]) => Ok(!each(items)?.contains(&false)),
            ("Fn::Or", _, items @ [_, _, ..]) => Ok(each(items)?.contains(&true)),
            ("Fn::Equals", _, [a, b]) => {
                let (a, b) = (self.eval(a)?, self.eval(b)?);
                let planning = self.definition.parameters.values().any(|p| p.given == UNKNOWN);
                if (is_unknown(&a) || is_unknown(&b)) && !planning {
                    invalid!(
                        "Template format error: Cannot reference resources or imports in the Conditions block of the template"
                    );
                }
                Ok(same(&a, &b))
            }
            _ => invalid!("Template format error: {name} is not a well-formed condition"),
        }
    }

    fn call(&self, name: &str, argument: &Value) -> Result<Value> {
        let items = argument.as_array().map_or(&[][..], Vec::as_slice);
        match (name, argument, items) {
            ("Ref", Value::String(name), _) => self.reference(name),
            ("Fn::If", _, [Value::String(condition), yes, no]) => {
                self.eval(if self.condition(condition)? { yes } else { no })
            }
            ("Fn::Sub", Value::String(text), _) => self.substitute(text, &Value::Null),
            ("Fn::Sub", _, [Value::String(text), variables]) => self.substitute(text, variables),
            ("Fn::GetAtt", Value::String(both), _)
                if let Some((id, attribute)) = both.split_once('.') =>
            {
                self.attribute(id, attribute)
            }
            ("Fn::GetAtt", _, [Value::String(id), rest @ ..]) if !rest.is_empty() => {
                let parts =
                    rest.iter().map(|part| Ok(scalar(&self.eval(part)?).unwrap_or_default()));
                self.attribute(id, &parts.collect::<Result<Vec<_>>>()?.join("."))
            }
            _ => {
                let argument = self.eval(argument)?;
                match (name, argument.as_str()) {
                    _ if is_unknown(&argument) => Ok(json!(UNKNOWN)),
                    ("Fn::ImportValue", Some(export)) => self.import(export),
                    ("Fn::GetStackOutput", _) => self.stack_output(&argument),
                    _ => functions::apply(name, &argument, &self.definition.template, self.region),
                }
            }
        }
    }

    fn note(&self, used: Use) {
        let mut uses = self.uses.borrow_mut();
        if !uses.contains(&used) {
            uses.push(used);
        }
    }

    fn existing(&self, id: &str) -> Option<&Resource> {
        let known = |resource: &&Resource| {
            resource.physical_id.is_some() && !self.replaced.iter().any(|other| other == id)
        };
        self.stack.resources.get(id).filter(known)
    }

    fn reference(&self, name: &str) -> Result<Value> {
        if let Some(parameter) = self.definition.parameters.get(name) {
            self.note(Use::Parameter(name.to_owned()));
            return Ok(parameter.value());
        }
        Ok(match name {
            "AWS::NoValue" => Value::Null,
            "AWS::AccountId" => json!(self.region.account),
            "AWS::Region" => json!(self.region.name),
            "AWS::Partition" => json!(self.region.partition()),
            "AWS::URLSuffix" => json!(self.region.url_suffix()),
            "AWS::StackName" => json!(self.stack.name),
            "AWS::StackId" => json!(self.stack.id),
            "AWS::NotificationARNs" => json!(self.definition.notification_arns),
            _ => {
                self.note(Use::Resource(name.to_owned()));
                json!(
                    self.existing(name)
                        .and_then(|resource| resource.physical_id.as_deref())
                        .unwrap_or(UNKNOWN)
                )
            }
        })
    }

    fn attribute(&self, id: &str, name: &str) -> Result<Value> {
        let Some(kind) = self.definition.resource(id).text("Type") else {
            invalid!("Template error: instance of Fn::GetAtt references undefined resource {id}");
        };
        if !self.defers_attributes && !resources::kind(&kind)?.has_attribute(name) {
            invalid!(
                "Template error: Requested attribute {name} does not exist in schema for {kind}"
            );
        }
        self.note(Use::Attribute(id.to_owned(), name.to_owned()));
        let value = self
            .existing(id)
            .map(|resource| &resource.attributes[name])
            .filter(|value| !value.is_null());
        Ok(value.cloned().unwrap_or_else(|| json!(UNKNOWN)))
    }

    fn import(&self, name: &str) -> Result<Value> {
        self.note(Use::Import(name.to_owned()));
        match self.others.map(|others| others.exports.get(name)) {
            None => Ok(json!(UNKNOWN)),
            Some(Some(export)) => Ok(json!(export.value)),
            Some(None) if self.is_planning => Ok(json!(UNKNOWN)),
            Some(None) => invalid!("No export named {name} found"),
        }
    }

    /// Unlike an import, it ties neither stack to the other.
    fn stack_output(&self, call: &Value) -> Result<Value> {
        let (name, key) = (call.need("StackName")?, call.need("OutputName")?);
        if call.has("RoleArn") || call.text_or("Region", self.region.name) != self.region.name {
            invalid!(
                "The sandbox does not implement Fn::GetStackOutput across regions or accounts"
            );
        }
        let Some(others) = self.others else { return Ok(json!(UNKNOWN)) };
        let outputs = others.find(&name).into_iter().flat_map(|stack| &stack.outputs);
        match outputs.into_iter().find(|output| output.output_key == key) {
            Some(output) => Ok(json!(output.output_value)),
            None => invalid!("Fn::GetStackOutput found no output {key} in stack {name}"),
        }
    }

    fn substitute(&self, text: &str, variables: &Value) -> Result<Value> {
        let (mut out, mut rest, mut unknown) = (String::new(), text, false);
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
        {
            let value = match (name.strip_prefix('!'), variables.get(name), name.split_once('.')) {
                (Some(literal), ..) => json!(format!("${{{literal}}}")),
                (_, Some(expression), _) => self.eval(expression)?,
                (_, _, Some((id, attribute))) => self.attribute(id, attribute)?,
                _ => self.reference(name.trim())?,
            };
            let Some(value) = scalar(&value) else {
                invalid!(
                    "Template error: variable {name} in Fn::Sub expression does not resolve to a string"
                );
            };
            unknown |= value == UNKNOWN;
            out.extend([before, &value]);
            rest = after;
        }
        Ok(if unknown { json!(UNKNOWN) } else { json!(out + rest) })
    }
}

#[cfg(test)]
mod tests {
    use super::super::parse;
    use super::*;

    fn trace(yaml: &str) -> Result<(Value, Vec<Use>)> {
        let text = format!(
            "Mappings: {{M: {{us-west-2: {{K: v}}}}}}\n\
             Conditions: {{Here: !Equals [!Ref AWS::Region, us-west-2], There: !Not [!Condition Here], Loop: !Not [!Condition Loop]}}\n\
             Resources: {{Q: {{Type: AWS::SQS::Queue}}}}\nMetadata: {yaml}"
        );
        let definition = Definition { template: parse(&text)?, ..Definition::default() };
        Scope::new(Region::find("us-west-2").unwrap(), &Stack::default(), &definition, None)
            .trace(&definition.template["Metadata"])
    }

    #[test]
    fn intrinsics() {
        for (yaml, expected) in [
            ("!Sub ['${A}-${!B}-${AWS::Partition}', {A: 1}]", json!("1-${B}-aws")),
            ("!Join ['+', !Split [',', 'a,b']]", json!("a+b")),
            ("!Select [1, !GetAZs '']", json!("us-west-2b")),
            ("!FindInMap [M, !Ref AWS::Region, K]", json!("v")),
            ("!Cidr [10.0.0.0/16, 2, 8]", json!(["10.0.0.0/24", "10.0.1.0/24"])),
            ("!Base64 hi", json!("aGk=")),
            ("[a, !If [There, b, !Ref AWS::NoValue]]", json!(["a"])),
        ] {
            assert_eq!(trace(yaml).unwrap().0, expected, "{yaml}");
        }
    }

    #[test]
    fn only_the_branch_taken_is_a_dependency() {
        let (value, uses) = trace("!If [Here, !Sub 'x${Q.Arn}', !Ref Other]").unwrap();
        assert_eq!((value, uses), (json!(UNKNOWN), vec![Use::Attribute("Q".into(), "Arn".into())]));
    }

    #[test]
    fn mistakes_are_errors() {
        for yaml in [
            "!Select [2, [a]]",
            "!GetAtt Q.Nope",
            "!If [Loop, a, b]",
            "!FindInMap [M, a, b]",
            "!Nope x",
            "!Cidr [10.0.0.0/24, 9, 5]",
        ] {
            assert!(trace(yaml).is_err(), "{yaml}");
        }
    }
}
