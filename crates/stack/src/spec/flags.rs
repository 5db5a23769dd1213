//! A stack described by the flags of `aws cloudformation deploy`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelctl_manifest::template::Template;
use keelctl_manifest::{FieldPath, Problem, Problems};
use serde_json::Value;

use super::{Given, GivenValue, Stack};
use crate::Capability;
use crate::evaluate::{entries, text_of};

/// What `stack deploy` was given.
pub struct Flags {
    /// The stack's name.
    pub name: String,
    /// The template.
    pub template_file: PathBuf,
    /// Each `Key=Value`, or `file://` and a JSON file.
    pub parameter_overrides: Vec<String>,
    /// Likewise. Unset leaves the stack's tags as they are.
    pub tags: Option<Vec<String>>,
    /// What the template may do.
    pub capabilities: Vec<Capability>,
}

impl Stack {
    /// Reads the template and any files that the flags name, and reports every fault.
    pub fn from_flags(flags: &Flags, problems: &mut Problems) -> Option<Stack> {
        let given =
            |(key, text)| (key, Given { value: GivenValue::Text(text), path: FieldPath::root() });
        let stack = Stack {
            name: flags.name.clone(),
            region: None,
            document: None,
            controlled: None,
            object: None,
            parameters: pairs("--parameter-overrides", &flags.parameter_overrides, problems)
                .into_iter()
                .map(given)
                .collect(),
            tags: flags.tags.as_ref().map(|tags| pairs("--tags", tags, problems)),
            template: Arc::new(
                Template::read(&flags.template_file)
                    .map_err(|problem| problems.push(problem))
                    .ok()?,
            ),
            capabilities: flags.capabilities.iter().copied().collect(),
            role: None,
            assumed_role: None,
            protection: None,
            depends_on: Vec::new(),
            is_suspended: false,
        };
        stack.check(problems);
        Some(stack)
    }
}

/// No message here quotes an argument, which may be a secret. As in the AWS CLI, the last value wins.
fn pairs(flag: &str, arguments: &[String], problems: &mut Problems) -> BTreeMap<String, String> {
    let mut pairs = BTreeMap::new();
    for (index, argument) in arguments.iter().enumerate() {
        let read = match argument.strip_prefix("file://") {
            Some(path) => keelctl_manifest::read_text(Path::new(path))
                .and_then(|text| pairs_in_json(path, &text)),
            None if argument.trim_start().starts_with(['[', '{']) => pairs_in_json(flag, argument),
            None => pair(argument).map(|pair| vec![pair]).ok_or_else(|| {
                Problem::new(format!("argument {} of {flag} is not Key=Value", index + 1))
                    .help("Put quotes around a value that has spaces.")
            }),
        };
        match read {
            Ok(more) => pairs.extend(more),
            Err(problem) => problems.push(problem),
        }
    }
    pairs
}

fn pair(text: &str) -> Option<(String, String)> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()))
}

fn pairs_in_json(name: &str, text: &str) -> Result<Vec<(String, String)>, Problem> {
    let document: Value = serde_json::from_str(text).map_err(|error| {
        Problem::new(format!(
            "{name} is not valid JSON at line {}, column {}",
            error.line(),
            error.column()
        ))
    })?;
    let item = |item: &Value| match item {
        Value::String(text) => pair(text),
        _ => text_of(&item["ParameterKey"])
            .zip(text_of(&item["ParameterValue"]))
            .or(text_of(&item["Key"]).zip(text_of(&item["Value"]))),
    };
    let pairs = match &document {
        // Keeping the previous value is what leaving a parameter out does.
        Value::Array(items) => {
            items.iter().filter(|item| item["UsePreviousValue"] != true).map(item).collect()
        }
        Value::Object(_) => entries(document.get("Parameters").unwrap_or(&document))
            .map(|(key, value)| Some((key.clone(), text_of(value)?)))
            .collect(),
        _ => None,
    };
    pairs.ok_or_else(|| {
        Problem::new(format!("{name} does not hold keys and values"))
            .help(r#"Use ["Key=Value"], [{"ParameterKey": …, "ParameterValue": …}] or {"Parameters": {"Key": "Value"}}."#)
    })
}
