//! Tells our documents from other tools', and both from near misses.

use crate::node::Node;
use crate::text::{excerpt, quoted_list};
use crate::{FieldPath, Problem, closest};

/// A type of document, as its `apiVersion` and `kind` name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DocumentType {
    /// The API group and version, such as `eksctl.io/v1alpha5`.
    pub api_version: &'static str,
    /// The name, such as `ClusterConfig`.
    pub kind: &'static str,
}

pub(crate) enum Recognition {
    Ours(DocumentType),
    /// Meant for us but misnamed. Passing over it would silently drop part of a configuration.
    NearMiss(Problem),
    /// Another tool's document: a problem only in a file that was named.
    Foreign(Problem),
}

pub(crate) fn recognise(root: &Node, kinds: &[DocumentType]) -> Recognition {
    let api_version = root.text_of("apiVersion");
    let name = root.text_of("kind");
    let problem = |key: &str, message: String| {
        Problem::new(message).at(root.locate(&FieldPath::root().key(key)))
    };
    let wrong = |key: &str| match root.text_of(key) {
        Some(text) => problem(key, format!("unknown {key} `{}`", excerpt(text))),
        None => problem(key, format!("the document has no `{key}`")),
    };

    let same_name = || kinds.iter().filter(|kind| Some(kind.kind) == name);
    if let Some(kind) = same_name().find(|kind| Some(kind.api_version) == api_version) {
        return Recognition::Ours(*kind);
    }
    if let Some(DocumentType { api_version, kind }) = same_name().next() {
        let is_anothers = root.text_of("apiVersion").is_some_and(|it| is_another_tools(it, kinds));
        let help = format!("{kind} takes `apiVersion: {api_version}`");
        let problem = wrong("apiVersion").help(help);
        return if is_anothers {
            Recognition::Foreign(problem)
        } else {
            Recognition::NearMiss(problem)
        };
    }

    let in_group: Vec<_> = kinds
        .iter()
        .filter(|kind| Some(group(kind.api_version)) == api_version.map(group))
        .map(|kind| kind.kind)
        .collect();
    if !in_group.is_empty() {
        let help = match name.and_then(|name| closest(name, in_group.iter().copied())) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("the kinds of this API group are {}", quoted_list(in_group)),
        };
        return Recognition::NearMiss(wrong("kind").help(help));
    }

    Recognition::Foreign(if name.is_none() && root.entry("Resources").is_some() {
        problem("Resources", "this is a CloudFormation template, not a manifest".to_owned())
            .help("name it in the `templatePath` of a CloudFormationStack")
    } else {
        wrong("kind").help(expected(kinds))
    })
}

/// Many tools have a kind called `Cluster`. Their group is a domain that does not resemble ours.
fn is_another_tools(api_version: &str, kinds: &[DocumentType]) -> bool {
    let ours = || kinds.iter().map(|kind| product(kind.api_version));
    let mut words = group(api_version).split('.');
    group(api_version).contains('.') && words.all(|word| closest(word, ours()).is_none())
}

/// Whether text that may not parse appears to hold one of `kinds`.
pub(crate) fn is_mentioned(text: &str, kinds: &[DocumentType]) -> bool {
    let mut named = text.split("kind").skip(1).filter_map(|after| {
        let value = after.trim_start_matches(['"', '\'', ':', ' ', '\t']);
        value.split(|c: char| !c.is_alphanumeric()).next()
    });
    let may_be_meant = |kind: &&DocumentType| {
        !text.contains("apiVersion") || text.contains(product(kind.api_version))
    };
    let candidates: Vec<_> = kinds.iter().filter(may_be_meant).map(|kind| kind.kind).collect();
    named.any(|name| candidates.contains(&name))
        || kinds.iter().any(|kind| text.contains(kind.api_version))
}

pub(crate) fn expected(kinds: &[DocumentType]) -> String {
    let names: Vec<_> =
        kinds.iter().map(|kind| format!("{} ({})", kind.kind, kind.api_version)).collect();
    format!("keelctl reads {}", names.join(", "))
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or(api_version, |(group, _)| group)
}

/// The first word of the group, such as `eksctl`.
fn product(api_version: &str) -> &str {
    api_version.split(['.', '/']).next().unwrap_or(api_version)
}
