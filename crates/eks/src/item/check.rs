//! The checks of names, tags and idle fields that several kinds of item share.

use keelctl_manifest::FieldPath;
use keelctl_stack::Tags;

use crate::Checker;
use crate::spec::check::MOST_TAGS;

/// A namespace, or with `takes_dots` the name of an object in one.
pub fn object_name(check: &mut Checker, path: &FieldPath, name: &str, takes_dots: bool) {
    let is_label = |label: &str| {
        let is_plain = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
        !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_plain)
    };
    let is_valid = match takes_dots {
        true => name.len() <= 253 && name.split('.').all(is_label),
        false => name.len() <= 63 && is_label(name),
    };
    if check.is_given(path, name, "Give it a value.") && !is_valid {
        check.fault(
            path,
            format!("`{name}` cannot be a name in Kubernetes"),
            "Use lower-case letters, digits and inner hyphens.",
        );
    }
}

/// A name that EKS or IAM limits to letters, digits and the characters in `more`.
pub fn aws_name(check: &mut Checker, path: &FieldPath, name: &str, more: &str, longest: usize) {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c));
    if check.is_given(path, name, "Give it a name.") && (!is_plain || name.len() > longest) {
        check.fault(
            path,
            format!("`{name}` cannot be a name"),
            format!("Use at most {longest} letters, digits and characters of {more}"),
        );
    }
}

/// The name of an object of EKS's, which starts with a letter or a digit.
pub fn eks_name(check: &mut Checker, path: &FieldPath, name: &str) {
    aws_name(check, path, name, "-_", 100);
    if name.starts_with(['-', '_']) {
        check.fault(
            path,
            format!("`{name}` cannot be a name"),
            "Start it with a letter or a digit.",
        );
    }
}

/// Checks an item's `tags`. CloudFormation takes no empty value for one that is `on_stack`.
pub fn item_tags(check: &mut Checker, item: &FieldPath, tags: Option<&Tags>, on_stack: bool) {
    let (Some(tags), path) = (tags, item.key("tags")) else { return };
    check.tags(&path, tags);
    let count = if on_stack { check.count_with_clusters(tags) } else { tags.len() };
    if count > MOST_TAGS {
        let help = format!("There is room for {MOST_TAGS}.");
        check.fault(&path, format!("it would have {count} tags"), help);
    }
    for (key, _) in tags.iter().filter(|(_, value)| on_stack && value.is_empty()) {
        let help = "It goes on a stack, which takes no empty value.";
        check.fault(&path.key(key), format!("the tag `{key}` has no value"), help);
    }
}

/// As [`without_effect`], for fields that eksctl passes over, and so working files have.
pub fn idle(check: &mut Checker, item: &FieldPath, fields: &[(&str, bool)], reason: &str) {
    for (key, _) in fields.iter().filter(|(_, is_set)| *is_set) {
        check.warn(&item.key(key), format!("`{key}` has no effect {reason}"), "Remove it.");
    }
}

/// Reports each of an item's fields that is set, although `reason` leaves it no effect.
pub fn without_effect(
    check: &mut Checker,
    item: &FieldPath,
    fields: &[(&str, bool)],
    reason: &str,
) {
    for (key, _) in fields.iter().filter(|(_, is_set)| *is_set) {
        check.fault(&item.key(key), format!("`{key}` has no effect {reason}"), "Remove it.");
    }
}
