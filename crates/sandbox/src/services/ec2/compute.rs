//! Launch templates, key pairs and instances.

use std::net::Ipv4Addr;

use base64::prelude::*;
use md5::{Digest, Md5};
use serde_json::Value;

use super::state::{Ec2, KeyPair, LaunchTemplate, Version};
use crate::clock::Time;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, Tags};
use crate::world::Cx;

const LONGEST_USER_DATA: usize = 16_384;

impl Version {
    pub fn read(input: &Value, now: Time) -> Result<Version> {
        let data = &input["LaunchTemplateData"];
        match data.text("UserData").map(|text| BASE64_STANDARD.decode(text)) {
            Some(Err(_)) => {
                refuse!("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.")
            }
            Some(Ok(bytes)) if bytes.len() > LONGEST_USER_DATA => {
                refuse!(
                    "InvalidUserData.Malformed",
                    "User data is limited to {LONGEST_USER_DATA} bytes."
                )
            }
            _ => {}
        }
        let version_description = input.text("VersionDescription");
        Ok(Version { launch_template_data: data.clone(), version_description, created: now })
    }
}

/// A request's launch template data as it is stored. The query protocol names a list in the singular.
pub fn as_in_template(value: &Value) -> Value {
    let is_interface = value.has("DeviceIndex");
    let entry = |(key, inner): (&String, &Value)| {
        let key = match key.as_str() {
            "SecurityGroupId" if is_interface => "Groups".to_owned(),
            _ if inner.is_array() && !key.ends_with('s') => format!("{key}s"),
            _ => key.clone(),
        };
        (key, as_in_template(inner))
    };
    match value {
        Value::Array(items) => items.iter().map(as_in_template).collect(),
        Value::Object(map) => map.iter().map(entry).collect(),
        other => other.clone(),
    }
}

pub fn create_launch_template(
    cx: &mut Cx,
    name: &str,
    input: &Value,
    tags: Tags,
) -> Result<String> {
    if !(3..=128).contains(&name.len())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "().-/_".contains(c))
    {
        refuse!(
            "InvalidLaunchTemplateName.MalformedException",
            "A launch template name must be between 3 and 128 characters, and may contain letters, numbers, and the following characters: - ( ) . / _."
        );
    }
    if cx.ec2.launch_templates.any(|template| template.launch_template_name == name) {
        refuse!(
            "InvalidLaunchTemplateName.AlreadyExistsException",
            "Launch template name already in use."
        );
    }
    let versions = vec![Version::read(input, cx.clock.now)?];
    let template = LaunchTemplate { launch_template_name: name.to_owned(), versions };
    Ok(cx.ec2.launch_templates.add(cx.ids.ec2("lt"), template, tags))
}

/// Returns the key pair's ID. Without `material` it stands for a key that AWS generated.
pub fn create_key_pair(
    cx: &mut Cx,
    name: &str,
    material: Option<String>,
    tags: Tags,
) -> Result<String> {
    if cx.ec2.key_pair(name).is_ok() {
        refuse!("InvalidKeyPair.Duplicate", "The keypair '{name}' already exists.");
    }
    let (key_type, blob) = match material
        .as_ref()
        .map(|text| text.split_whitespace().collect::<Vec<_>>())
        .as_deref()
    {
        None => ("rsa", Some(name.as_bytes().to_vec())),
        Some(["ssh-rsa", blob, ..]) => ("rsa", BASE64_STANDARD.decode(blob).ok()),
        Some(["ssh-ed25519", blob, ..]) => ("ed25519", BASE64_STANDARD.decode(blob).ok()),
        Some(_) => ("", None),
    };
    let Some(blob) = blob else {
        refuse!("InvalidKey.Format", "Key is not in valid OpenSSH public key format");
    };
    let key_fingerprint = match key_type {
        "ed25519" => BASE64_STANDARD.encode(sha2::Sha256::digest(blob)),
        _ => {
            Md5::digest(blob).iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
        }
    };
    let key = KeyPair {
        key_name: name.to_owned(),
        key_type: key_type.to_owned(),
        key_fingerprint,
        public_key_material: material,
    };
    Ok(cx.ec2.key_pairs.add(cx.ids.ec2("key"), key, tags))
}

/// The tags that a list of tag specifications gives to one type of resource.
pub fn specified_tags(specifications: &[Value], resource_type: &str) -> Tags {
    let relevant = specifications.iter().filter(|spec| spec["ResourceType"] == resource_type);
    // Templates say `Tags`, and the query protocol says `Tag`.
    relevant.flat_map(|spec| spec.tags("Tags").into_iter().chain(spec.tags("Tag"))).collect()
}

impl Ec2 {
    pub fn key_pair(&self, name: &str) -> Result<(&String, &KeyPair)> {
        let missing = || {
            ApiError::new(
                "InvalidKeyPair.NotFound",
                format!("The key pair '{name}' does not exist"),
            )
        };
        self.key_pairs.find(|key| key.key_name == name).ok_or_else(missing)
    }

    pub fn launch_template(
        &self,
        id: Option<String>,
        name: Option<String>,
    ) -> Result<(String, &LaunchTemplate)> {
        if let Some(id) = id {
            return self.launch_templates.get(&id).map(|template| (id, template));
        }
        let name = name.unwrap_or_default();
        match self.launch_templates.find(|template| template.launch_template_name == name) {
            Some((id, template)) => Ok((id.clone(), template)),
            None => refuse!(
                "InvalidLaunchTemplateName.NotFoundException",
                "The specified launch template, with template name {name}, does not exist."
            ),
        }
    }

    /// A free address in a subnet. AWS keeps the first four and the last.
    pub fn private_address(&mut self, subnet_id: &str) -> Result<Ipv4Addr> {
        let start = self.next_address();
        let range = self.subnets.get(subnet_id)?.cidr_block;
        let usable = u32::from(range.hostmask()) - 4;
        let mut candidates = (0..usable).map(|n| {
            Ipv4Addr::from(u32::from(range.network()) + 4 + (start % usable + n) % usable)
        });
        match candidates.find(|ip| {
            !self.instances.iter().any(|(id, it)| {
                it.private_ip_address == *ip
                    && it.subnet_id == subnet_id
                    && !self.outgoing.contains(id)
            })
        }) {
            Some(ip) => Ok(ip),
            None => refuse!(
                "InsufficientFreeAddressesInSubnet",
                "There are not enough free addresses in subnet '{subnet_id}' to satisfy the requested number of instances."
            ),
        }
    }
}
