//! Label and field selectors.

use serde_json::Value;

use super::kinds::Place;
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags, scalar};
use crate::wire::Request;

/// Beside the name and namespace, the fields that each resource can be selected by.
const FIELDS: [(&str, &str); 5] = [
    (
        "events",
        "involvedObject.kind involvedObject.name involvedObject.namespace involvedObject.uid reason type",
    ),
    ("namespaces", "status.phase"),
    ("pods", "spec.nodeName spec.serviceAccountName status.phase"),
    ("secrets", "type"),
    ("services", "spec.type"),
];

/// The objects that a list or a watch is about.
pub struct Selector {
    namespace: String,
    labels: String,
    /// A JSON pointer, a value, and whether the two must be equal.
    fields: Vec<(String, String, bool)>,
}

impl Selector {
    pub fn of(place: &Place, request: &Request) -> Result<Selector> {
        let own = FIELDS.iter().filter(|(resource, _)| *resource == place.kind.resource);
        let known = own.flat_map(|(_, names)| names.split(' '));
        let known: Vec<_> = known.chain(["metadata.name", "metadata.namespace"]).collect();
        let mut fields = Vec::new();
        for term in request.parameter("fieldSelector").unwrap_or("").split_terminator(',') {
            let (left, right) = term.split_once('=').unwrap_or((term, ""));
            let name = left.trim_end_matches('!');
            if !known.contains(&name) {
                refuse!("BadRequest", "field label not supported: {name}");
            }
            let pointer = format!("/{}", name.replace('.', "/"));
            fields.push((pointer, right.trim_start_matches('=').to_owned(), name == left));
        }
        let labels = request.parameter("labelSelector").unwrap_or("").to_owned();
        Ok(Selector { namespace: place.namespace.clone(), labels, fields })
    }

    pub fn selects(&self, object: &Value) -> bool {
        let field = |pointer| object.pointer(pointer).and_then(scalar).unwrap_or_default();
        (self.namespace.is_empty() || object["metadata"]["namespace"] == self.namespace)
            && self.fields.iter().all(|(at, value, is_equal)| (field(at) == *value) == *is_equal)
            && matches(&object["metadata"].tags("labels"), &self.labels)
    }
}

/// Whether a selector in an object's spec picks `object`. A missing one picks nothing.
pub fn picks(selector: &Value, object: &Value) -> bool {
    let labels = object["metadata"].tags("labels");
    let holds = |term: &Value| {
        let value = labels.get(&term.text_or("key", ""));
        let is_among = value.is_some_and(|value| term.texts("values").contains(value));
        match term["operator"].as_str() {
            Some("In") => is_among,
            Some("NotIn") => !is_among,
            Some("Exists") => value.is_some(),
            _ => value.is_none(),
        }
    };
    !selector.is_null()
        && selector.tags("matchLabels").iter().all(|(key, value)| labels.get(key) == Some(value))
        && selector.list("matchExpressions").iter().all(holds)
}

fn matches(labels: &Tags, selector: &str) -> bool {
    // Commas separate requirements, except within the parentheses of a set.
    let mut in_set = false;
    let requirements = selector.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    requirements.map(str::trim).filter(|requirement| !requirement.is_empty()).all(|requirement| {
        let among = |key: &str, values: &str| {
            let mut values = values.trim().trim_matches(['(', ')']).split(',');
            values.any(|value| labels.get(key.trim()).is_some_and(|has| has == value.trim()))
        };
        let operators =
            [(" notin", false), (" in", true), ("!=", false), ("==", true), ("=", true)];
        let compared = operators.into_iter().find_map(|(operator, wanted)| {
            requirement.split_once(operator).map(|(key, values)| among(key, values) == wanted)
        });
        compared.unwrap_or_else(|| match requirement.strip_prefix('!') {
            Some(key) => !labels.contains_key(key),
            None => labels.contains_key(requirement),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors() {
        let labels = Tags::from([("a".into(), "1".into()), ("b".into(), "2".into())]);
        for selector in ["", "a", "!c", "a=1,b==2", "a!=2", "a in (0, 1),b notin (1,3)"] {
            assert!(matches(&labels, selector), "{selector}");
        }
        for selector in ["c", "!a", "a=1,b=1", "a!=1", "a in (2,3)", "a notin (1)"] {
            assert!(!matches(&labels, selector), "{selector}");
        }
    }
}
