//! The checks, needing no cloud, of all that hangs on a cluster.

use std::collections::BTreeMap;

use keelctl_manifest::FieldPath;
use keelctl_stack::Tags;

use crate::access::model::Arn;
use crate::spec::check::{Checker, MOST_TAGS};

impl Checker<'_> {
    pub fn attachments(&mut self) {
        self.service_accounts();
        self.pod_identities();
        self.addon_items();
        self.access_entries();
        self.identity_mappings();
        self.identity_providers();
        self.fargate_profiles();
        self.capabilities();
        self.karpenter();
        self.stack_names();
    }

    /// Two items with one stack are a repeat, or names such as `a-b/c` and `a/b-c`.
    pub fn stack_names(&mut self) {
        let mut seen = BTreeMap::new();
        let mut reported = None;
        for (path, part) in self.cluster.parts() {
            let name = part.stack_name(self.cluster.name());
            let earlier = seen.insert(name.clone(), (path.clone(), part.clone()));
            let (message, help) = match earlier {
                Some((other, same)) if same == part => {
                    (format!("`{path}` repeats `{other}`"), "Keep one of the two.")
                }
                Some((other, _)) => {
                    (format!("`{path}` and `{other}` would share the stack {name}"), "Rename one.")
                }
                None if name.len() > keelctl_stack::LONGEST_STACK_NAME => (
                    format!("the name of its stack, {name}, is over 128 characters long"),
                    "Use a shorter name.",
                ),
                None => continue,
            };
            // An item's parts come together.
            if reported.as_ref() != Some(&path) {
                self.fault(&path, message, help);
                reported = Some(path);
            }
        }
    }

    /// Checks the ARN of an IAM `role`, `user` or `policy`.
    pub fn iam_arn(&mut self, path: &FieldPath, text: &str, kinds: &[&str]) {
        if !Arn::parse(text).is_some_and(|arn| arn.service == "iam" && kinds.contains(&arn.kind)) {
            let kind = kinds.first().unwrap_or(&"role");
            self.fault(
                path,
                format!("`{text}` is not the ARN of an IAM {}", kinds.join(" or ")),
                format!("Write it like arn:aws:iam::111122223333:{kind}/NAME."),
            );
        }
    }

    /// A namespace, or with `takes_dots` the name of an object in one.
    pub fn object_name(&mut self, path: &FieldPath, name: &str, takes_dots: bool) {
        let is_label = |label: &str| {
            let is_plain = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
            !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_plain)
        };
        let is_valid = match takes_dots {
            true => name.len() <= 253 && name.split('.').all(is_label),
            false => name.len() <= 63 && is_label(name),
        };
        if self.is_given(path, name, "Give it a value.") && !is_valid {
            self.fault(
                path,
                format!("`{name}` cannot be a name in Kubernetes"),
                "Use lower-case letters, digits and inner hyphens.",
            );
        }
    }

    /// A name that EKS or IAM limits to letters, digits and the characters in `more`.
    pub fn aws_name(&mut self, path: &FieldPath, name: &str, more: &str, longest: usize) {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c));
        if self.is_given(path, name, "Give it a name.") && (!is_plain || name.len() > longest) {
            self.fault(
                path,
                format!("`{name}` cannot be a name"),
                format!("Use at most {longest} letters, digits and characters of {more}"),
            );
        }
    }

    /// Checks an item's `tags`. CloudFormation takes no empty value for one that is `on_stack`.
    pub fn item_tags(&mut self, item: &FieldPath, tags: Option<&Tags>, on_stack: bool) {
        let (Some(tags), path) = (tags, item.key("tags")) else { return };
        self.tags(&path, tags);
        let count = if on_stack { self.count_with_clusters(tags) } else { tags.len() };
        if count > MOST_TAGS {
            let help = format!("There is room for {MOST_TAGS}.");
            self.fault(&path, format!("it would have {count} tags"), help);
        }
        for (key, _) in tags.iter().filter(|(_, value)| on_stack && value.is_empty()) {
            let help = "It goes on a stack, which takes no empty value.";
            self.fault(&path.key(key), format!("the tag `{key}` has no value"), help);
        }
    }

    /// As [`Self::without_effect`], for fields that eksctl passes over, and so working files have.
    pub fn idle(&mut self, item: &FieldPath, fields: &[(&str, bool)], reason: &str) {
        for (key, _) in fields.iter().filter(|(_, is_set)| *is_set) {
            self.warn(&item.key(key), format!("`{key}` has no effect {reason}"), "Remove it.");
        }
    }

    /// Reports each of an item's fields that is set, although `reason` leaves it no effect.
    pub fn without_effect(&mut self, item: &FieldPath, fields: &[(&str, bool)], reason: &str) {
        for (key, _) in fields.iter().filter(|(_, is_set)| *is_set) {
            self.fault(&item.key(key), format!("`{key}` has no effect {reason}"), "Remove it.");
        }
    }
}
