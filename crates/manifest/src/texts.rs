//! Files of plain values, such as a stack's parameters.

use serde_json::Value;

use crate::location::Source;
use crate::node::{Content, Node};
use crate::yaml::Duplicates;
use crate::{Problem, yaml};

/// Reads YAML or JSON with each scalar as the text that is written, so that `1.10` stays that.
/// Problems call it `name`, and quote no value.
pub fn parse_texts(name: &str, text: &str) -> Result<Value, Problem> {
    let (roots, problems) = yaml::parse(&Source::from_text(name, text)?, Duplicates::LastWins);
    if let Some(problem) = problems.iter().next() {
        return Err(problem.clone().without_snippet());
    }
    match &roots[..] {
        [] => Ok(Value::Null),
        [root] => texts(root),
        [_, second, ..] => Err(at(second, "a second document starts here")),
    }
}

fn at(node: &Node, message: &str) -> Problem {
    Problem::new(message).without_snippet().at(node.location.clone())
}

fn texts(node: &Node) -> Result<Value, Problem> {
    match &node.content {
        _ if node.tag.is_some() => Err(at(node, "a YAML tag has no meaning in this file")
            .help("quote a value that starts with `!`")),
        Content::Scalar(_) => Ok(node.text().into()),
        Content::List(items) => items.iter().map(texts).collect(),
        Content::Mapping(entries) => {
            entries.iter().map(|(key, entry)| Ok((&**key, texts(&entry.value)?))).collect()
        }
    }
}
