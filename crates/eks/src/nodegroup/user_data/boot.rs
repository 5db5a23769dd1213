//! What user data says, whatever its format: how a node boots, and how it joins its cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::{IpAdd, IpNet};
use serde_json::{Map, Value};

use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::spec::Taint;

/// What a node is told of its cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub cluster: String,
    pub server: String,
    pub authority: String,
    pub service_cidr: String,
    pub dns: String,
}

impl Join {
    /// What a cluster that is not made yet lacks is a blank, until [`Join::fill`].
    pub fn new(
        cluster: &str,
        server: Option<&str>,
        authority: Option<&str>,
        service_cidr: Option<&str>,
    ) -> Self {
        let or_blank = |value: Option<&str>, blank: &str| value.unwrap_or(blank).to_owned();
        let dns = service_cidr.and_then(|cidr| cidr.parse().ok()).map(|cidr: IpNet| {
            match cidr.network() {
                IpAddr::V4(first) => first.saturating_add(10).to_string(),
                IpAddr::V6(first) => first.saturating_add(10).to_string(),
            }
        });
        Self {
            cluster: cluster.to_owned(),
            server: or_blank(server, "KEELCTL-BLANK-ENDPOINT"),
            authority: or_blank(authority, "KEELCTL-BLANK-AUTHORITY"),
            service_cidr: or_blank(service_cidr, "KEELCTL-BLANK-SERVICE-CIDR"),
            dns: or_blank(dns.as_deref(), "KEELCTL-BLANK-DNS"),
        }
    }
}

/// How a node boots.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Boot {
    pub family: AmiFamily,
    pub joiner: Joiner,
    pub max_pods: Option<u32>,
    /// Unset for the cluster's own.
    pub dns: Option<String>,
    pub kubelet: Map<String, Value>,
    /// Commands that run first.
    pub before: Vec<String>,
    /// What takes the place of joining. For AL2023, a NodeConfig as sorted JSON.
    pub instead: Option<String>,
    pub bottlerocket: Map<String, Value>,
}

/// Who tells a node of its cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Joiner {
    /// EKS adds that to the user data.
    #[default]
    Eks,
    /// The user data does, in a managed group with its own image.
    CustomImage,
    /// The user data does, in a self-managed group.
    SelfManaged,
}

/// What a node registers itself with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<Taint>,
}

impl Identity {
    pub fn label_list(&self) -> String {
        Vec::from_iter(self.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",")
    }

    pub fn taint_list(&self) -> String {
        Vec::from_iter(self.taints.iter().map(Taint::to_string)).join(",")
    }

    /// Reads the two lists as the kubelet's flags have them.
    pub fn parse(labels: &str, taints: &str) -> Self {
        let labels = labels.split(',').filter_map(|label| label.split_once('='));
        let taints = taints.split(',').filter_map(|taint| {
            let (key, rest) = taint.split_once('=').or(taint.split_once(':'))?;
            Taint::parse(key, rest)
        });
        Self {
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            taints: taints.collect(),
        }
    }

    pub fn from_flags<'a>(flags: impl Iterator<Item = &'a str> + Clone) -> Self {
        let flag =
            |name| flags.clone().find_map(|flag| flag.strip_prefix(name)).unwrap_or_default();
        Self::parse(flag("--node-labels="), flag("--register-with-taints="))
    }
}

impl Boot {
    /// The DNS server that its pods get.
    pub fn dns<'a>(&'a self, join: &'a Join) -> &'a str {
        self.dns.as_deref().unwrap_or(&join.dns)
    }
}

/// JSON that YAML reads as the same value. Raw, YAML refuses these characters or takes them for
/// line breaks, and JSON escapes only those below a space.
pub fn as_yaml(value: &Value) -> String {
    let mut text = String::new();
    for character in format!("{value:#}").chars() {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    text
}
