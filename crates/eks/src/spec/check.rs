//! The checks that need no cloud: those that several features share, and those of `metadata`.

use std::collections::BTreeSet;

use ipnet::IpNet;
use keelctl_aws::is_region;
use keelctl_manifest::{FieldPath, Problems};
use keelctl_stack::Tags;

use super::Cluster;
use crate::names::tag;
use crate::network::IpFamily;

/// AWS allows 50 on a resource. The tools' own take the rest.
pub const MOST_TAGS: usize = 40;

/// A field, as a path or as its dotted name.
pub trait AsPath {
    fn to_path(self) -> FieldPath;
}

impl AsPath for &FieldPath {
    fn to_path(self) -> FieldPath {
        self.clone()
    }
}

impl AsPath for &str {
    fn to_path(self) -> FieldPath {
        FieldPath::dotted(self)
    }
}

/// Collects the problems of one cluster's files.
pub struct Checker<'a> {
    pub cluster: &'a Cluster,
    pub problems: &'a mut Problems,
}

impl Checker<'_> {
    pub fn fault(
        &mut self,
        path: impl AsPath,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.problems.push(self.cluster.problem(&path.to_path(), message).help(help));
    }

    pub fn warn(&mut self, path: impl AsPath, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(self.cluster.problem(&path.to_path(), message).help(help).warning());
    }

    /// Whether a required field has a value. The reader has reported one that it left out.
    pub fn is_given(&mut self, path: &FieldPath, value: &str, help: &str) -> bool {
        if value.is_empty() && self.cluster.document.text_at(path).is_none_or(str::is_empty) {
            self.fault(path, format!("`{path}` is missing"), help);
        }
        !value.is_empty()
    }

    /// EKS's rule for the name of a cluster or a group.
    pub fn name(&mut self, path: &FieldPath, name: &str, longest: usize) {
        if !self.is_given(path, name, "Give it a name.") {
            return;
        }
        let is_plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
            && !name.starts_with(['-', '_']);
        if !is_plain {
            self.fault(
                path,
                format!("`{name}` cannot be a name"),
                "Use letters, digits, hyphens and underscores, with a letter or digit first.",
            );
        } else if name.len() > longest {
            self.fault(
                path,
                format!("this name is {} characters long", name.len()),
                format!("Use at most {longest}."),
            );
        }
    }

    pub fn zone(&mut self, path: &FieldPath, zone: &str) {
        let region = self.cluster.region();
        let letter = zone
            .strip_prefix(region)
            .filter(|rest| rest.len() == 1 && rest.bytes().all(|b| b.is_ascii_lowercase()));
        if letter.is_none() && is_region(region) {
            self.fault(
                path,
                format!("`{zone}` is not a zone of {region}"),
                format!("Zones there look like {region}a."),
            );
        }
    }

    /// Reports the field at `path` if it is set together with what `other` describes.
    pub fn clash(&mut self, clashes: bool, path: &str, other: &str) {
        if clashes {
            self.fault(path, format!("`{path}` cannot go with {other}"), "Remove one of the two.");
        }
    }

    pub fn id(&mut self, path: &FieldPath, id: &str, prefixes: &[&str]) {
        let rest = prefixes.iter().find_map(|prefix| id.strip_prefix(prefix)?.strip_prefix('-'));
        if !id.is_empty()
            && !rest
                .is_some_and(|it| !it.is_empty() && it.bytes().all(|b| b.is_ascii_alphanumeric()))
        {
            let help = format!("It looks like {}-0123456789abcdef0.", prefixes[0]);
            self.fault(path, format!("`{id}` is not such an ID"), help);
        }
    }

    /// The network that `text` names, if it is one of `family`, or with none of either.
    pub fn cidr(
        &mut self,
        path: &FieldPath,
        text: &str,
        family: Option<IpFamily>,
    ) -> Option<IpNet> {
        let (kind, example) = match (text.parse::<IpNet>(), family) {
            (Ok(net), None)
            | (Ok(net @ IpNet::V4(_)), Some(IpFamily::V4))
            | (Ok(net @ IpNet::V6(_)), Some(IpFamily::V6)) => {
                return Some(net.trunc());
            }
            (_, Some(IpFamily::V6)) => ("an IPv6", "2001:db8::/56"),
            (_, Some(IpFamily::V4)) => ("an IPv4", "10.10.0.0/16"),
            (_, None) => ("a", "203.0.113.0/24"),
        };
        self.fault(
            path,
            format!("`{text}` is not {kind} CIDR"),
            format!("Write it like {example}."),
        );
        None
    }

    pub fn distinct(&mut self, path: &FieldPath, items: &[String]) {
        let mut seen = BTreeSet::new();
        for (index, item) in items.iter().enumerate().filter(|(_, item)| !seen.insert(*item)) {
            self.fault(&path.index(index), format!("`{item}` is listed twice"), "Remove one.");
        }
    }

    /// How many keys `tags` and the cluster's have together, as far as the limit needs to know.
    pub fn count_with_clusters(&self, tags: &Tags) -> usize {
        let inherited = self.cluster.config.metadata.tags.iter().flat_map(Tags::keys);
        tags.len() + inherited.take(MOST_TAGS + 1).filter(|key| !tags.contains_key(*key)).count()
    }

    pub fn tags(&mut self, path: &FieldPath, tags: &Tags) {
        self.tags_for(path, tags, true);
    }

    /// Only EKS and IAM limit a tag's characters; EC2 and Auto Scaling take any.
    pub fn tags_for(&mut self, path: &FieldPath, tags: &Tags, reach_iam: bool) {
        let is_plain =
            |text: &str| text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c));
        let mut seen = BTreeSet::new();
        for (key, value) in tags {
            let path = path.key(key);
            if tag::is_reserved(key) || key.to_lowercase().starts_with("aws:") {
                self.fault(
                    &path,
                    format!("the tag `{key}` is reserved"),
                    "AWS, eksctl or keelctl sets it. Remove it.",
                );
            } else if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 {
                self.fault(
                    &path,
                    "this tag is too long",
                    "AWS allows 1 to 128 characters in a key and 256 in a value.",
                );
            } else if reach_iam && !seen.insert(key.to_lowercase()) {
                self.fault(
                    &path,
                    format!("the tag `{key}` differs from another only in letter case"),
                    "IAM takes them for one. Keep one.",
                );
            } else if reach_iam && !(is_plain(key) && is_plain(value)) {
                self.fault(
                    &path,
                    format!("the tag `{key}` has a character that EKS and IAM refuse"),
                    "Use letters, digits, spaces and _ . : / = + - @",
                );
            }
        }
    }

    pub fn metadata(&mut self) {
        let metadata = &self.cluster.config.metadata;
        let path = FieldPath::dotted("metadata");
        self.name(&path.key("name"), &metadata.name, 100);
        let help = "Give an AWS region, such as us-west-2.";
        if self.is_given(&path.key("region"), &metadata.region, help)
            && !is_region(&metadata.region)
        {
            self.fault(&path.key("region"), format!("`{}` is not a region", metadata.region), help);
        }
        if metadata.version().is_none() {
            let text = metadata.version.as_deref().unwrap_or_default();
            self.fault(
                &path.key("version"),
                format!("`{text}` is not a Kubernetes version"),
                "Give a minor version, such as \"1.35\".",
            );
        }
        if let Some(tags) = &metadata.tags {
            self.tags(&path.key("tags"), tags);
            if tags.len() > MOST_TAGS {
                self.fault(
                    &path.key("tags"),
                    format!("there are {} tags", tags.len()),
                    format!("There is room for {MOST_TAGS}."),
                );
            }
        }
    }
}

pub fn at(path: &str) -> FieldPath {
    FieldPath::dotted(path)
}
