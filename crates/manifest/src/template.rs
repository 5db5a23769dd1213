//! CloudFormation templates, in YAML or JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Number, Value};

use crate::field_path::Step;
use crate::location::Source;
use crate::node::{Content, Node, yaml_1_1_boolean};
use crate::yaml::Duplicates;
use crate::{FieldPath, Location, Problem, yaml};

/// A template as written and as CloudFormation reads it.
#[derive(Clone)]
pub struct Template {
    source: Arc<Source>,
    root: Node,
    value: Arc<Value>,
}

impl Template {
    /// Reads a template file.
    pub fn read(path: &Path) -> Result<Template, Problem> {
        Self::from_source(Source::from_file(path)?, Duplicates::Refused)
    }

    /// Reads a template in memory. Problems call it `name`.
    pub fn parse(name: &str, text: &str) -> Result<Template, Problem> {
        Self::from_source(Source::from_text(name, text)?, Duplicates::Refused)
    }

    /// The same for one that may be deployed already. Of a key given twice, AWS takes the last.
    pub fn parse_as_aws(name: &str, text: &str) -> Result<Template, Problem> {
        Self::from_source(Source::from_text(name, text)?, Duplicates::LastWins)
    }

    /// The text as written, less a byte-order mark.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// The template as a JSON object: short tags in their long form, `Fn::GetAtt` always as a
    /// list, and unquoted scalars typed by YAML 1.1, except that dates stay strings.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The value at `path`, or its nearest ancestor's key.
    pub fn locate(&self, path: &FieldPath) -> Location {
        self.root.locate(path)
    }

    /// The template with other values at these paths, whose parents exist. Its text stays as it is
    /// written around them, and [`Template::locate`] still tells the places in the user's file.
    pub fn with_values(&self, values: &[(FieldPath, Value)]) -> Template {
        let with_all = |mut whole: Value| {
            for (path, value) in values {
                let place = path.steps().iter().try_fold(&mut whole, |it, step| match step {
                    Step::Key(key) => {
                        Some(it.as_object_mut()?.entry(&**key).or_insert(Value::Null))
                    }
                    Step::Index(index) => it.get_mut(index),
                });
                place.into_iter().for_each(|place| *place = value.clone());
            }
            whole
        };
        let value = with_all(self.value().clone());
        // An alias or a block scalar may keep a value from being replaced where it stands.
        let is_right =
            |text: &String| Self::parse_as_aws("", text).is_ok_and(|it| *it.value == value);
        let text = self.spliced(values).filter(is_right);
        let text = text.unwrap_or_else(|| write(&with_all(editable(self.text()))));
        let source = Arc::new(Source { name: self.source.name.clone(), text });
        Template { source, root: self.root.clone(), value: Arc::new(value) }
    }

    fn spliced(&self, values: &[(FieldPath, Value)]) -> Option<String> {
        let edit = |(path, value): &(FieldPath, Value)| {
            let span = self.root.find(path)?.location.span();
            // With a space after each colon, it is YAML of any version too.
            Some((span.start, (span.end, value.to_string().replace("\":\"", "\": \""))))
        };
        let edits: BTreeMap<_, _> = values.iter().map(edit).collect::<Option<_>>()?;
        let (mut text, mut done) = (String::new(), 0);
        for (start, (end, value)) in edits {
            text.extend([self.text().get(done..start)?, &value]);
            done = end;
        }
        Some(text + self.text().get(done..)?)
    }

    fn from_source(source: Arc<Source>, duplicates: Duplicates) -> Result<Template, Problem> {
        let (roots, problems) = yaml::parse(&source, duplicates);
        if let Some(problem) = problems.iter().next() {
            return Err(problem.clone());
        }
        let mut roots = roots.into_iter();
        let Some(root) = roots.next() else {
            return Err(Problem::new(format!("the template {} is empty", source.name)));
        };
        if let Some(second) = roots.next() {
            return Err(Problem::new("a template is one document, but a second starts here")
                .at(second.location));
        }
        if !matches!(root.content, Content::Mapping(_)) {
            return Err(
                Problem::new("a template must be a mapping with `Resources`").at(root.location)
            );
        }
        Ok(Template { value: Arc::new(long_form(&root, typed)), source, root })
    }
}

// Not derived: a template may hold secrets.
impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template").field("name", &self.source.name).finish_non_exhaustive()
    }
}

/// Starts the text of an unquoted scalar that JSON would respell, such as `1.10` or `yes`.
const UNQUOTED: char = '\0';

/// A template's [`value`](Template::value), to edit and [`write`] back. An unquoted scalar that JSON
/// would respell is kept as a marked text. Null if `text` is no template.
pub fn editable(text: &str) -> Value {
    let kept = |text: &str| match typed(text) {
        value if value.is_string() || value.to_string().as_str() == text => value,
        _ => format!("{UNQUOTED}{text}").into(),
    };
    Template::parse_as_aws("", text).map(|it| long_form(&it.root, kept)).unwrap_or_default()
}

/// The text of an [`editable`] template: JSON, unless it has a scalar that only YAML can spell.
pub fn write(template: &Value) -> String {
    const MARK: &str = "\"\\u0000";
    let compact = template.to_string();
    if !compact.contains(MARK) {
        return compact;
    }
    let whole = format!("{template:#}");
    let mut parts = whole.split(MARK);
    let mut text = format!("---\n{}", parts.next().unwrap_or_default());
    for part in parts {
        match part.split_once('"').filter(|(scalar, _)| !typed(scalar).is_string()) {
            Some((scalar, rest)) => text.extend([scalar, rest]),
            None => text.extend([MARK, part]),
        }
    }
    text
}

fn long_form(node: &Node, unquoted: fn(&str) -> Value) -> Value {
    let value = match &node.content {
        Content::Scalar(_) if node.is_null() => Value::Null,
        Content::Scalar(scalar) if scalar.is_plain => unquoted(&scalar.text),
        Content::Scalar(scalar) => Value::from(&*scalar.text),
        Content::List(items) => items.iter().map(|item| long_form(item, unquoted)).collect(),
        Content::Mapping(entries) => entries
            .iter()
            .map(|(key, entry)| member(key.to_string(), long_form(&entry.value, unquoted)))
            .collect(),
    };
    let function = match node.tag.as_deref().map(|tag| tag.trim_start_matches('!')) {
        None => return value,
        Some(name @ ("Ref" | "Condition")) => name.to_owned(),
        Some(name) => format!("Fn::{name}"),
    };
    Value::from_iter([member(function, value)])
}

fn member(key: String, value: Value) -> (String, Value) {
    // Only the first dot separates: an attribute may be `Endpoint.Address`.
    if key == "Fn::GetAtt"
        && let Some((resource, attribute)) = value.as_str().and_then(|text| text.split_once('.'))
    {
        return (key, Value::from(vec![resource, attribute]));
    }
    (key, value)
}

fn typed(text: &str) -> Value {
    yaml_1_1_boolean(text)
        .map(Value::Bool)
        .or_else(|| number(text).map(Value::Number))
        .unwrap_or_else(|| text.into())
}

/// A YAML 1.1 number. `0755` is octal, and `0189`, which cannot be, is no number at all.
fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return None;
    }
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    let unsigned = unsigned.replace('_', "");
    let (digits, radix) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0b", digits)) => (digits, 2),
        _ if unsigned.contains('.') => {
            return Number::from_f64(f64::from(sign) * unsigned.parse::<f64>().ok()?);
        }
        _ if unsigned.starts_with('0') => (unsigned.as_str(), 8),
        _ => (unsigned.as_str(), 10),
    };
    Number::from_i128(i128::from(sign) * i128::from(u64::from_str_radix(digits, radix).ok()?))
}
