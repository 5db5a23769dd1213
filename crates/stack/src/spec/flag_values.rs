//! The forms in which people keep parameters and tags: as arguments, as JSON, or in a file.
//!
//! No message here quotes an argument or a value, which may be a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use keelctl_manifest::{Problem, Problems, parse_texts};
use keelctl_plan::Secret;
use serde_json::{Map, Value};

/// The parts of CodePipeline's template configuration file.
const SECTIONS: [&str; 3] = ["Parameters", "Tags", "StackPolicy"];

/// A flag that takes keys and values.
#[derive(Clone, Copy)]
pub(super) enum PairFlag {
    Parameters,
    Tags,
}

impl PairFlag {
    fn name(self) -> &'static str {
        match self {
            Self::Parameters => "--parameter-overrides",
            Self::Tags => "--tags",
        }
    }

    fn section(self) -> &'static str {
        match self {
            Self::Parameters => "Parameters",
            Self::Tags => "Tags",
        }
    }

    /// The fields of an item in CloudFormation's own form.
    fn fields(self) -> (&'static str, &'static str) {
        match self {
            Self::Parameters => ("ParameterKey", "ParameterValue"),
            Self::Tags => ("Key", "Value"),
        }
    }
}

pub(super) struct Pair {
    pub key: String,
    /// Unset keeps the value that the stack has.
    pub value: Option<Secret>,
    /// Its position, if it was an argument of its own.
    pub argument: Option<usize>,
}

impl Pair {
    fn parse(text: &str, argument: Option<usize>) -> Option<Self> {
        let (key, value) = text.split_once('=')?;
        Some(Self { key: key.to_owned(), value: Some(Secret::new(value)), argument })
    }

    /// What a message may call a parameter. The shell may have split an argument off a secret.
    pub fn name(&self) -> String {
        match self.argument {
            Some(position) => format!("argument {position} of {}", PairFlag::Parameters.name()),
            None => format!("`{}`", self.key),
        }
    }
}

/// Reads both flags, and remembers which sections of a file each one took.
#[derive(Default)]
pub(super) struct PairReader {
    /// Each with the name of its file.
    sections: BTreeMap<(PathBuf, String), String>,
    used: BTreeSet<(PathBuf, String)>,
}

impl PairReader {
    /// The pairs in order, so that the last one wins. `None` if the arguments are all files that
    /// have no section for the flag, and so say nothing.
    pub fn read(
        &mut self,
        flag: PairFlag,
        arguments: &[String],
        problems: &mut Problems,
    ) -> Option<Vec<Pair>> {
        let mut pairs = arguments.is_empty().then(Vec::new);
        for (argument, position) in arguments.iter().zip(1..) {
            let read = match Json::of(flag.name(), argument) {
                Some(json) => json.and_then(|json| self.pairs_in(flag, &json)),
                None => Pair::parse(argument, Some(position)).map(|it| Some(vec![it])).ok_or_else(
                    || {
                        Problem::new(format!(
                            "argument {position} of {} is not Key=Value",
                            flag.name()
                        ))
                        .help(
                            "Put quotes around a value that has spaces, and file:// before a file.",
                        )
                    },
                ),
            };
            match read {
                Ok(Some(more)) => pairs.get_or_insert_default().extend(more),
                Ok(None) => {}
                Err(problem) => problems.push(problem),
            }
        }
        pairs
    }

    fn pairs_in(&mut self, flag: PairFlag, json: &Json) -> Result<Option<Vec<Pair>>, Problem> {
        let Some(sections) = json.value.as_object().filter(|it| has_sections(it)) else {
            return pairs(flag, &json.name, &json.value).map(Some);
        };
        let place = |section: &str| (json.identity.clone(), section.to_owned());
        for (section, _) in sections.iter().filter(|(_, content)| !is_empty(content)) {
            self.sections.insert(place(section), json.name.clone());
        }
        self.used.insert(place(flag.section()));
        let own = sections.get(flag.section()).filter(|content| !content.is_null());
        own.map(|content| pairs(flag, &json.name, content)).transpose()
    }

    /// The AWS CLI passes over these without a word.
    pub fn warn_of_unused_sections(&self, problems: &mut Problems) {
        for (place @ (_, section), name) in &self.sections {
            let help = match section.as_str() {
                _ if self.used.contains(place) => continue,
                "Parameters" => "Give the file to --parameter-overrides too.",
                "Tags" => "Give the file to --tags too.",
                "StackPolicy" => {
                    "Set it with a manifest's stackPolicyPath, or with `aws cloudformation set-stack-policy`."
                }
                _ => "Only `Parameters` and `Tags` are read.",
            };
            let message = format!("the `{section}` in {name} is not applied");
            problems.push(Problem::new(message).help(help).warning());
        }
    }
}

/// One of a manifest's `parameterFiles`.
pub(super) struct ParameterFile {
    pub parameters: Vec<Pair>,
    /// The keys of the tags that it has too.
    pub tags: Vec<String>,
    pub has_policy: bool,
}

impl ParameterFile {
    pub fn parse(name: &str, text: &str) -> Result<Self, Problem> {
        let Json { value, .. } = Json::parse(name, PathBuf::new(), text)?;
        let whole = match value.as_object().is_some_and(has_sections) {
            true => value,
            false => serde_json::json!({"Parameters": value}),
        };
        let mut keys = whole.as_object().into_iter().flat_map(|it| it.keys());
        if let Some(key) = keys.find(|key| !SECTIONS.contains(&key.as_str())) {
            let problem = Problem::new(format!("`{key}` in {name} would not be read"));
            return Err(problem.help("In a file with sections, parameters go under `Parameters`."));
        }
        let section = |flag: PairFlag| match &whole[flag.section()] {
            Value::Null => Ok(Vec::new()),
            content => pairs(flag, name, content),
        };
        Ok(Self {
            parameters: section(PairFlag::Parameters)?,
            tags: section(PairFlag::Tags)?.into_iter().map(|it| it.key).collect(),
            has_policy: !is_empty(&whole["StackPolicy"]),
        })
    }
}

/// A plain map may have a parameter called `Tags`, whose value is then text or a list of it.
fn has_sections(document: &Map<String, Value>) -> bool {
    let is_entry = |item: &Value| item.as_str().is_none_or(|text| text.contains('='));
    let is_section = |content: &Value| {
        content.is_object() || content.as_array().is_some_and(|it| it.iter().all(is_entry))
    };
    SECTIONS.iter().filter_map(|section| document.get(*section)).any(is_section)
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_object().is_some_and(Map::is_empty)
        || value.as_array().is_some_and(Vec::is_empty)
}

fn pairs(flag: PairFlag, name: &str, content: &Value) -> Result<Vec<Pair>, Problem> {
    let (key_field, value_field) = flag.fields();
    let malformed = || {
        Problem::new(format!("{name} does not hold the keys and values of {}", flag.section().to_lowercase())).help(format!(
            r#"Use ["Key=Value"], [{{"{key_field}": …, "{value_field}": …}}] or {{"{}": {{"Key": "Value"}}}}."#,
            flag.section()
        ))
    };
    let pair = |key: &str, value: &Value| {
        let is_item = |item: &&str| !item.contains(',');
        let text = match value {
            Value::Array(items) => {
                let items = items.iter().map(|item| item.as_str().filter(is_item));
                items.collect::<Option<Vec<_>>>().map(|items| items.join(","))
            }
            _ => value.as_str().map(str::to_owned),
        };
        let text = text.ok_or_else(|| {
            Problem::new(format!("the value of `{key}` in {name} is not text"))
.help(r#"Give text, a number, or a list whose items have no comma. An empty value is ""."#)
        })?;
        Ok(Pair { key: key.to_owned(), value: Some(Secret::new(text)), argument: None })
    };
    let is_kept = |item: &Value| {
        item["UsePreviousValue"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("true"))
    };
    let item = |item: &Value| match item {
        Value::String(text) => Pair::parse(text, None).ok_or_else(malformed),
        _ if is_kept(item) => {
            let key = item[key_field].as_str().ok_or_else(malformed)?.to_owned();
            Ok(Pair { key, value: None, argument: None })
        }
        // Parameters may be written as tags are, but never the other way round.
        _ => [(key_field, value_field), PairFlag::Tags.fields()]
            .into_iter()
            .find_map(|(key, value)| Some(pair(item[key].as_str()?, item.get(value)?)))
            .unwrap_or_else(|| Err(malformed())),
    };
    match content {
        Value::Array(items) => items.iter().map(item).collect(),
        Value::Object(entries) => entries.iter().map(|(key, value)| pair(key, value)).collect(),
        _ => Err(malformed()),
    }
}

/// The words of a flag that takes a plain list.
pub(super) fn list(flag: &str, arguments: &[String], problems: &mut Problems) -> Vec<String> {
    let words = |argument: &String| {
        let Some(json) = Json::of(flag, argument) else { return Ok(vec![argument.clone()]) };
        let Json { name, value, .. } = json?;
        serde_json::from_value(value)
            .map_err(|_| Problem::new(format!("{name} does not hold a list of strings")))
    };
    let read = arguments.iter().filter(|argument| !argument.is_empty()).map(words);
    read.filter_map(|words| words.map_err(|problem| problems.push(problem)).ok())
        .flatten()
        .collect()
}

/// An argument that is JSON, or names a file. Each scalar is the text that is written.
struct Json {
    /// What messages call it.
    name: String,
    /// The same for two arguments that are, or name, the same document.
    identity: PathBuf,
    value: Value,
}

impl Json {
    fn of(flag: &str, argument: &str) -> Option<Result<Self, Problem>> {
        let Some(name) = argument.strip_prefix("file://") else {
            let is_json = argument.trim_start().starts_with(['[', '{']);
            return is_json.then(|| Self::parse(flag, argument.into(), argument));
        };
        // No shell expands a tilde that follows file://.
        let in_home = name.strip_prefix("~/").zip(std::env::home_dir());
        let path = in_home.map_or_else(|| name.into(), |(rest, home)| home.join(rest));
        let text = keelctl_manifest::read_text(&path);
        Some(text.and_then(|text| Self::parse(name, path.canonicalize().unwrap_or(path), &text)))
    }

    fn parse(name: &str, identity: PathBuf, text: &str) -> Result<Self, Problem> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim_start().starts_with(['[', '{'])
            && !name.ends_with(".yaml")
            && !name.ends_with(".yml")
        {
            // A syntax error gives its cause and place, and none of the text.
            serde_json::from_str::<Value>(text)
                .map_err(|error| Problem::new(format!("{name} is not valid JSON: {error}")))?;
        }
        let value = lines(name, text)
            .unwrap_or_else(|| parse_texts(name, text).map(with_usual_sections))?;
        Ok(Self { name: name.to_owned(), identity, value })
    }
}

/// A file of `Key=Value` lines as a map. `None` if its first line is not one.
fn lines(name: &str, text: &str) -> Option<Result<Value, Problem>> {
    let pair = |(line, number): (&str, usize)| {
        let is_key = |key: &str| !key.contains(": ") && key.starts_with(char::is_alphanumeric);
        let (key, value) = line
            .split_once('=')
            .filter(|(key, _)| is_key(key))
            .ok_or_else(|| Problem::new(format!("line {number} of {name} is not Key=Value")))?;
        let (key, value) = (key.trim(), value.trim());
        let inside =
            ['"', '\''].into_iter().find_map(|it| value.strip_prefix(it)?.strip_suffix(it));
        Ok((key.to_owned(), inside.unwrap_or(value).to_owned()))
    };
    let all = text.lines().map(str::trim).zip(1..);
    let mut pairs =
        all.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(pair).peekable();
    pairs.peek().is_none_or(Result::is_ok).then(|| pairs.collect())
}

/// A deployment file of Git sync, with its sections under CodePipeline's names.
fn with_usual_sections(file: Value) -> Value {
    let is_git_sync = file["template-file-path"].is_string() || file["parameters"].is_object();
    let section = |name: &str| {
        file.get(name).filter(|it| !it.is_null()).cloned().unwrap_or(Map::new().into())
    };
    match is_git_sync {
        true if file["tags"].is_null() => serde_json::json!({"Parameters": section("parameters")}),
        true => serde_json::json!({"Parameters": section("parameters"), "Tags": section("tags")}),
        false => file,
    }
}
