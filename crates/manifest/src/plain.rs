//! YAML that is meant for Helm or Kubernetes, read as those read it.

use std::path::Path;

use serde_json::{Number, Value};

use crate::folder::Search;
use crate::location::Source;
use crate::node::{Content, Node, yaml_1_1_boolean};
use crate::yaml::{self, Duplicates};
use crate::{FieldPath, Location, Problem, Problems, is_unknown, require_regular_file};

/// A document with no schema, in which each value knows its file and line.
#[derive(Clone, Debug)]
pub struct PlainDocument(pub(crate) Node);

/// A file that a document names, and whose strings may hold references as its own do.
#[derive(Clone)]
pub struct IncludedFile {
    /// Its path from the document's folder.
    pub label: String,
    /// Its whole text, which may hold secrets.
    pub text: String,
    /// Its documents.
    pub documents: Vec<PlainDocument>,
}

// Not derived: the text may hold secrets.
impl std::fmt::Debug for IncludedFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.label)
    }
}

impl IncludedFile {
    /// The file at `path` in `folder`, or the YAML and JSON files under it. It is named at `named_at`.
    pub(crate) fn read_all(
        (folder, path): (&Path, &str),
        named_at: &Location,
        problems: &mut Problems,
    ) -> Vec<Self> {
        if is_unknown(path) {
            let problem = Problem::new("a path can come only from `var` or `env`");
            problems.push(problem.at(named_at.marked(false)));
        }
        let (root, mut all) = (folder.join(path), Vec::new());
        let files =
            if root.is_dir() { Search::default().files(&root, problems) } else { vec![root] };
        for file in files {
            match require_regular_file(&file).and_then(|()| Source::from_file(&file)) {
                Ok(source) => {
                    let (roots, found) = yaml::parse(&source, Duplicates::Refused);
                    problems.extend(found);
                    let label = file.strip_prefix(folder).unwrap_or(&file).display().to_string();
                    let documents = roots.into_iter().map(PlainDocument).collect();
                    all.push(Self { label, text: source.text.clone(), documents });
                }
                Err(problem) => problems.push(problem.at(named_at.clone())),
            }
        }
        all
    }
}

impl PlainDocument {
    /// Each of its values that refers to a secret, with the place of the reference.
    pub fn secrets(&self) -> Vec<(String, Location)> {
        let secret = |node: &Node| {
            let filling = node.filling.as_ref().filter(|it| it.secret().is_some())?;
            Some((node.text()?.to_owned(), filling.written_at.marked(false)))
        };
        self.0.all().filter_map(secret).collect()
    }

    /// The documents that a chart rendered. Helm lets the last of two equal keys win.
    pub fn parse(name: &str, text: &str) -> Result<Vec<Value>, Problems> {
        let (roots, problems) = yaml::parse(&Source::from_text(name, text)?, Duplicates::LastWins);
        let values = roots.iter().map(|root| convert(root, &mut Problems::default()));
        if problems.has_errors() { Err(problems) } else { Ok(values.collect()) }
    }

    /// Its content.
    pub fn value(&self, problems: &mut Problems) -> Value {
        convert(&self.0, problems)
    }

    /// The value at `path`, or its nearest ancestor's key.
    pub fn locate(&self, path: &FieldPath) -> Location {
        self.0.locate(path)
    }
}

fn convert(node: &Node, problems: &mut Problems) -> Value {
    if node.tag.is_some() {
        let problem = Problem::new("a YAML tag has no meaning here").at(node.location.clone());
        problems.push(problem.help("quote a value that starts with `!`"));
    }
    match &node.content {
        Content::Scalar(_) if node.is_null() => Value::Null,
        Content::Scalar(scalar) if scalar.is_plain => typed(&scalar.text),
        Content::Scalar(scalar) => Value::from(&*scalar.text),
        Content::List(items) => items.iter().map(|item| convert(item, problems)).collect(),
        Content::Mapping(entries) => {
            entries.iter().map(|(key, entry)| (&**key, convert(&entry.value, problems))).collect()
        }
    }
}

/// A short number with a leading zero is a file's mode. A long one, or digits around an `e`, is more
/// likely an account ID or a commit, which Helm would spoil.
fn typed(text: &str) -> Value {
    let octal = text.strip_prefix("0o").or(text.strip_prefix('0').filter(|it| it.len() <= 4));
    let mode = octal.and_then(|digits| u32::from_str_radix(digits, 8).ok());
    let is_decimal = |it: &Number| !it.is_f64() || text.contains('.');
    (yaml_1_1_boolean(text).map(Value::Bool))
        .or(mode.map(Value::from))
        .or_else(|| text.parse().ok().filter(is_decimal).map(Value::Number))
        .unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_do_to_kubectl_and_identifiers_stay_text() {
        let text = "[no, 'no', 0644, 0, 0.50, 012345670123, 1234e56, 1.2.3, ~]";
        let expected = json!([false, "no", 420, 0, 0.5, "012345670123", "1234e56", "1.2.3", null]);
        assert_eq!(PlainDocument::parse("it", text).unwrap(), [expected]);
    }
}
