//! Writes and reads user data in the format of its image family.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Map;

use super::boot::{Boot, Identity, Join, Joiner};
use super::{bottlerocket, cloud_config, mime, windows};
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::spec::NodeGroup;
use crate::secrets::seems_secret;
use crate::values::given;

/// EC2's limit, before base64.
pub const LARGEST: usize = 16 * 1024;
/// No honest user data unpacks to more.
const LARGEST_UNPACKED: u64 = 1 << 20;

impl Join {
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

pub fn decode(encoded: &str) -> Option<String> {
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
    decode(encoded).is_some_and(|text| {
        bottlerocket::has_secret_settings(&text)
            || seems_secret(&text)
            || mime::bodies(&text).any(|it| seems_secret(&it))
    })
}

/// A command without the space at its end. Unicode counts the control character U+0085 as space; no shell does.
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
    pub(super) fn tidied(mut self, join: &Join) -> Self {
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

    pub(super) fn is_cloud_config(&self) -> bool {
        match self.family {
            AmiFamily::AmazonLinux2 => self.joiner == Joiner::SelfManaged,
            family => matches!(family, AmiFamily::Ubuntu { .. }),
        }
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
