//! A group's launch template, and the SSH security group that it refers to.

use base64::prelude::{BASE64_STANDARD, Engine};

use keelctl_stack::Tags;
use serde_json::{Map, Value, json};

use super::{
    Builder, Unreadable, import, in_stack_name, items, properties, reference, scalar, tag_list,
    typed,
};
use crate::model::{Fixed, GroupModel, Launch, Layout, SshSources, Volume};

pub(super) const LAUNCH_TEMPLATE: &str = "LaunchTemplate";
pub(super) const SSH_GROUP: &str = "SSH";
const ROOT_DEVICE: &str = "/dev/xvda";

/// Bottlerocket keeps images and pods on a second disk.
fn data_device(fixed: &Fixed) -> &'static str {
    if fixed.is_bottlerocket() { "/dev/xvdb" } else { ROOT_DEVICE }
}

pub fn launch_data(template: &Value) -> &Value {
    &properties(template, LAUNCH_TEMPLATE)["LaunchTemplateData"]
}

/// Drops the SSH security group if only nodes from an earlier launch template use it. True if it did.
pub fn drop_unused_ssh_group(template: &mut Value) -> bool {
    let is_used = launch_data(template).to_string().contains(&reference(SSH_GROUP).to_string());
    let resources =
        template.get_mut("Resources").and_then(Value::as_object_mut).filter(|_| !is_used);
    resources.is_some_and(|resources| resources.shift_remove(SSH_GROUP).is_some())
}

/// `None` if the settings hold something that TOML cannot, such as a null.
pub fn bottlerocket_user_data(settings: &Map<String, Value>) -> Option<String> {
    let mut document = json!({"settings": settings});
    // The order of keys means nothing, and so must not make a new launch template.
    document.sort_all_objects();
    toml::to_string(&document).ok()
}

impl GroupModel {
    pub(super) fn render_launch(&self, template: &mut Builder, layout: &Layout, tags: &Tags) {
        let launch = &self.launch;
        let mut security_groups = vec![import(&layout.cluster, "ClusterSecurityGroupId")];
        security_groups
            .extend(launch.ssh.as_ref().map(|sources| render_ssh_group(template, layout, sources)));
        let user_data = bottlerocket_user_data(&launch.bottlerocket)
            .filter(|_| !launch.bottlerocket.is_empty());
        let tags = tag_list(format!("{}-{}-Node", layout.cluster, self.name).into(), tags);
        let tagged = ["instance", "volume", "network-interface"]
            .map(|kind| json!({"ResourceType": kind, "Tags": tags}));
        let data = json!({
            "BlockDeviceMappings": launch.volume.render(&self.fixed),
            "KeyName": launch.key_name,
            "MetadataOptions": {
                "HttpTokens": if launch.allows_imds_v1 { "optional" } else { "required" },
                "HttpPutResponseHopLimit": if launch.blocks_pod_imds { 1 } else { 2 },
            },
            "SecurityGroupIds": security_groups,
            "TagSpecifications": tagged,
            "UserData": user_data.map(|text| BASE64_STANDARD.encode(text)),
        });
        let launch_template =
            json!({"LaunchTemplateName": in_stack_name(""), "LaunchTemplateData": data});
        template.add(LAUNCH_TEMPLATE, "AWS::EC2::LaunchTemplate", launch_template);
    }
}

fn render_ssh_group(template: &mut Builder, layout: &Layout, sources: &SshSources) -> Value {
    let rule = |source: &str, value: &str| json!({"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, source: value});
    let rules = match sources {
        SshSources::Anywhere => vec![rule("CidrIp", "0.0.0.0/0"), rule("CidrIpv6", "::/0")],
        SshSources::Cidr(cidr) => vec![rule("CidrIp", cidr)],
        SshSources::Groups(groups) => {
            groups.iter().map(|id| rule("SourceSecurityGroupId", id)).collect()
        }
    };
    let group = json!({
        "GroupName": in_stack_name("-remoteAccess"),
        "GroupDescription": "SSH to the nodes",
        "VpcId": import(&layout.cluster, "VPC"),
        "SecurityGroupIngress": rules,
    });
    template.add_named(SSH_GROUP, "AWS::EC2::SecurityGroup", group, &Tags::new())
}

impl Volume {
    fn render(&self, fixed: &Fixed) -> Vec<Value> {
        let encrypted = self.encrypted.then_some(true);
        let ebs = json!({
            "VolumeSize": self.size,
            "VolumeType": self.kind,
            "Iops": self.iops,
            "Throughput": self.throughput,
            "Encrypted": encrypted,
            "KmsKeyId": self.kms_key,
        });
        let mut mappings = vec![json!({"DeviceName": data_device(fixed), "Ebs": ebs})];
        if self.encrypted && fixed.is_bottlerocket() {
            let system =
                json!({"VolumeType": self.kind, "Encrypted": encrypted, "KmsKeyId": self.kms_key});
            mappings.push(json!({"DeviceName": ROOT_DEVICE, "Ebs": system}));
        }
        mappings
    }

    fn read(data: &Value, fixed: &Fixed) -> Option<Self> {
        let mapping = items(&data["BlockDeviceMappings"])
            .iter()
            .find(|m| m["DeviceName"] == data_device(fixed));
        let ebs = &mapping?["Ebs"];
        Some(Self {
            size: scalar(&ebs["VolumeSize"])?,
            kind: typed(&ebs["VolumeType"])?,
            iops: scalar(&ebs["Iops"]),
            throughput: scalar(&ebs["Throughput"]),
            encrypted: scalar(&ebs["Encrypted"]).unwrap_or(false),
            kms_key: typed(&ebs["KmsKeyId"]),
        })
    }
}

impl Launch {
    pub(super) fn read(template: &Value, fixed: &Fixed) -> Result<Self, Unreadable> {
        let data = launch_data(template);
        if data.is_null() {
            return Err("has no launch template of its own, which is not supported yet".to_owned());
        }
        let has_ssh = items(&data["SecurityGroupIds"]).contains(&reference(SSH_GROUP));
        Ok(Self {
            volume: Volume::read(data, fixed)
                .ok_or_else(|| format!("has no plain volume on {}", data_device(fixed)))?,
            key_name: typed(&data["KeyName"]),
            ssh: has_ssh.then(|| {
                read_sources(items(&properties(template, SSH_GROUP)["SecurityGroupIngress"]))
            }),
            allows_imds_v1: data["MetadataOptions"]["HttpTokens"] != "required",
            blocks_pod_imds: scalar(&data["MetadataOptions"]["HttpPutResponseHopLimit"]) == Some(1),
            bottlerocket: fixed
                .is_bottlerocket()
                .then(|| read_settings(&data["UserData"]))
                .flatten()
                .unwrap_or_default(),
        })
    }
}

fn read_sources(rules: &[Value]) -> SshSources {
    match rules.iter().find_map(|rule| rule["CidrIp"].as_str()) {
        Some("0.0.0.0/0") => SshSources::Anywhere,
        Some(cidr) => SshSources::Cidr(cidr.to_owned()),
        None => SshSources::Groups(
            rules.iter().filter_map(|rule| typed(&rule["SourceSecurityGroupId"])).collect(),
        ),
    }
}

fn read_settings(user_data: &Value) -> Option<Map<String, Value>> {
    let text = String::from_utf8(BASE64_STANDARD.decode(user_data.as_str()?).ok()?).ok()?;
    let document: Value = toml::from_str(&text).ok()?;
    let mut settings = document["settings"].as_object()?.clone();
    crate::spec::drop_empty_tables(&mut settings);
    Some(settings)
}

/// Whether a group's Bottlerocket settings use one of the keys that are meant for credentials.
pub fn has_secret_settings(template: &Value) -> bool {
    fn has_secret(value: &Value) -> bool {
        const WORDS: [&str; 7] =
            ["credentials", "user-data", "password", "token", "auth", "proxy", "config"];
        let is_secret = |key: &str, inner: &Value| {
            WORDS.iter().any(|word| key.contains(word)) && (inner.is_string() || inner.is_array())
        };
        value
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, inner)| is_secret(key, inner) || has_secret(inner))
    }
    read_settings(&launch_data(template)["UserData"])
        .is_some_and(|settings| has_secret(&settings.into()))
}
