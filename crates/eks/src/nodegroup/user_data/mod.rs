//! A node's user data: written for each family, and read back by meaning from ours or eksctl's.

mod bottlerocket;
mod cloud_config;
mod mime;
#[cfg(test)]
mod tests;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::{IpAdd, IpNet};
use serde_json::{Map, Value};

pub use self::mime::node_config;
use super::image::AmiFamily;
use crate::network::spec::given;
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::taint::Taint;
use crate::secrets::seems_secret;

/// EC2's limit, before base64.
pub const LARGEST: usize = 16 * 1024;
/// No honest user data unpacks to more.
const LARGEST_UNPACKED: u64 = 1 << 20;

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

    /// User data that was written with blanks, written again for this cluster. Nothing is searched
    /// for and replaced, since a user's command may hold any text. `None` if a value could break
    /// out of its place.
    pub fn fill(&self, encoded: &str, family: AmiFamily, joiner: Joiner) -> Option<String> {
        let is_plain = |value: &String| {
            value.chars().all(|c| c.is_ascii_alphanumeric() || ":/.+=-".contains(c))
        };
        let blanks = Self::new(&self.cluster, None, None, None);
        let (boot, identity) = Boot::read(encoded, family, joiner, &blanks)?;
        let values = [&self.server, &self.authority, &self.service_cidr, &self.dns];
        boot.encoded(self, &identity).filter(|_| values.into_iter().all(is_plain))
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
    fn label_list(&self) -> String {
        self.labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    fn taint_list(&self) -> String {
        let taints =
            self.taints.iter().map(|it| format!("{}={}:{:?}", it.key, it.value, it.effect));
        taints.collect::<Vec<_>>().join(",")
    }

    /// Reads the two lists as the kubelet's flags have them.
    fn parse(labels: &str, taints: &str) -> Self {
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

    fn from_flags<'a>(flags: impl Iterator<Item = &'a str> + Clone) -> Self {
        let flag =
            |name| flags.clone().find_map(|flag| flag.strip_prefix(name)).unwrap_or_default();
        Self::parse(flag("--node-labels="), flag("--register-with-taints="))
    }
}

fn decode(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let mut text = String::new();
    // eksctl compresses cloud-configs, and nothing else.
    match flate2::read::GzDecoder::new(&bytes[..]).take(LARGEST_UNPACKED).read_to_string(&mut text)
    {
        Ok(_) => Some(text),
        Err(_) => String::from_utf8(bytes).ok(),
    }
}

pub fn has_secrets(encoded: &str) -> bool {
    bottlerocket::has_secret_settings(encoded)
        || decode(encoded)
            .is_some_and(|it| seems_secret(&it) || mime::bodies(&it).any(|it| seems_secret(&it)))
}

/// JSON that YAML reads as the same value. Raw, YAML refuses these characters or takes them for
/// line breaks, and JSON escapes only those below a space.
fn as_yaml(value: &Value) -> String {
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

/// Less the space at its end. Unicode counts the control character U+0085 as space; no shell does.
fn trimmed(command: &str) -> String {
    command.trim_end_matches(|c: char| c.is_whitespace() && c != '\u{85}').to_owned()
}

impl Boot {
    /// What a file asks for.
    pub fn of(spec: &NodeGroup, family: AmiFamily, join: &Join) -> Self {
        let joiner = match (spec.is_managed(), spec.brings_image()) {
            (false, _) => Joiner::SelfManaged,
            (true, true) => Joiner::CustomImage,
            (true, false) => Joiner::Eks,
        };
        let instead = given(&spec.override_bootstrap_command).cloned();
        let boot = Self {
            family,
            joiner,
            max_pods: spec.max_pods_per_node.filter(|pods| *pods > 0),
            dns: given(&spec.cluster_dns).cloned(),
            kubelet: spec.kubelet_extra_config.clone().unwrap_or_default(),
            before: spec.pre_bootstrap_commands.clone().unwrap_or_default(),
            instead,
            bottlerocket: if family.is_bottlerocket() {
                spec.bottlerocket_settings()
            } else {
                Map::new()
            },
        };
        boot.tidied(join)
    }

    /// One spelling for each meaning, whether it came from a file or from user data.
    fn tidied(mut self, join: &Join) -> Self {
        self.before = self.before.iter().map(|text| trimmed(text)).collect();
        self.before.retain(|text| !text.is_empty());
        self.instead = self.instead.as_deref().map(trimmed);
        match self.family {
            AmiFamily::AmazonLinux2023 => mime::tidy(&mut self),
            AmiFamily::Bottlerocket { .. } => bottlerocket::tidy(&mut self),
            AmiFamily::Windows { .. } if !self.before.is_empty() => {
                self.before = vec![self.before.join("\n")]
            }
            _ => {}
        }
        self.dns = self.dns.filter(|dns| *dns != join.dns);
        self
    }

    fn is_cloud_config(&self) -> bool {
        match self.family {
            AmiFamily::AmazonLinux2 => self.joiner == Joiner::SelfManaged,
            family => matches!(family, AmiFamily::Ubuntu { .. }),
        }
    }

    fn dns<'a>(&'a self, join: &'a Join) -> &'a str {
        self.dns.as_deref().unwrap_or(&join.dns)
    }

    /// Empty if there is nothing to say. `None` if the settings hold what their format cannot.
    pub fn text(&self, join: &Join, identity: &Identity) -> Option<String> {
        match self.family {
            AmiFamily::Bottlerocket { .. } => bottlerocket::write(self, join, identity),
            AmiFamily::Windows { .. } => Some(windows::write(self, join, identity)),
            _ if self.is_cloud_config() => Some(cloud_config::write(self, join, identity)),
            _ => Some(mime::write(self, join, identity)),
        }
    }

    /// As a launch template has it.
    pub fn encoded(&self, join: &Join, identity: &Identity) -> Option<String> {
        self.text(join, identity)
            .filter(|text| !text.is_empty())
            .map(|text| BASE64_STANDARD.encode(text))
    }

    /// `None` if the user data is not in the family's format.
    pub fn read(
        encoded: &str,
        family: AmiFamily,
        joiner: Joiner,
        join: &Join,
    ) -> Option<(Self, Identity)> {
        let (text, mut boot) = (decode(encoded)?, Self { family, joiner, ..Self::default() });
        let identity = match family {
            _ if text.is_empty() => Identity::default(),
            AmiFamily::Bottlerocket { .. } => bottlerocket::read(&text, &mut boot)?,
            AmiFamily::Windows { .. } => windows::read(&text, &mut boot)?,
            _ if boot.is_cloud_config() => cloud_config::read(&text, &mut boot)?,
            _ => mime::read(&text, &mut boot)?,
        };
        Some((boot.tidied(join), identity))
    }
}
