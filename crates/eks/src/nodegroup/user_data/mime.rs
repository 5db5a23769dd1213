//! The MIME documents of AL2023, with nodeadm's NodeConfigs, and of managed AL2 groups.

use base64::prelude::{BASE64_STANDARD, Engine};
use keelctl_plan::digest;
use serde_json::{Map, Value, json};

use super::boot::{Boot, Identity, Join, Joiner, as_yaml};
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::spec::drop_empty_tables;
use crate::template::without_nulls;

const SCRIPT: &str = "text/x-shellscript";
const NODE_CONFIG: &str = "application/node.eks.aws";
const SHEBANG: &str = "#!/bin/bash\n";
/// As many as MIME's 76 characters of base64 hold.
const BYTES_IN_LINE: usize = 57;
const OUR_BOUNDARY: &str = "keelctl-";
/// Older eksctls added scripts of their own, which have these words and are not in the file.
const EKSCTLS_SCRIPTS: [&str; 3] = ["xtables.lock", "amazon-ssm-agent", "efa_installer"];

/// The `spec` of the NodeConfig that `text` is, less what is empty.
pub fn node_config(text: &str) -> Option<Map<String, Value>> {
    let options = serde_saphyr::options! { strict_booleans: true };
    let document: Value = serde_saphyr::from_str_with_options(text, options).ok()?;
    let mut spec = without_nulls(document.as_object()?.get("spec")?.clone());
    spec.sort_all_objects();
    let mut spec = spec.as_object()?.clone();
    drop_empty_tables(&mut spec);
    Some(spec)
}

/// YAML takes JSON, in which no text of a user's can be mistaken for structure.
fn document(spec: Value) -> String {
    as_yaml(&json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}))
}

fn only_max_pods(spec: &Map<String, Value>) -> Option<u32> {
    let pods = spec.get("kubelet")?["config"]["maxPods"].as_u64()?.try_into().ok()?;
    (Some(spec) == max_pods(pods).as_object()).then_some(pods)
}

fn max_pods(pods: u32) -> Value {
    json!({"kubelet": {"config": {"maxPods": pods}}})
}

pub(super) fn tidy(boot: &mut Boot) {
    // The group's `clusterDNS` decides this one.
    boot.kubelet.shift_remove("clusterDNS");
    let in_kubelet =
        boot.kubelet.shift_remove("maxPods").and_then(|pods| serde_json::from_value(pods).ok());
    boot.max_pods = boot.max_pods.or(in_kubelet);
    let Some(spec) = boot.instead.take().and_then(|text| node_config(&text)) else { return };
    match only_max_pods(&spec) {
        Some(pods) => boot.max_pods = Some(pods),
        None => boot.instead = Some(document(spec.into())),
    }
}

fn joining(boot: &Boot, join: &Join, identity: &Identity) -> Value {
    let mut config = Value::from(boot.kubelet.clone());
    config["clusterDNS"] = json!([boot.dns(join)]);
    config.sort_all_objects();
    let mut flags = vec![format!("--node-labels={}", identity.label_list())];
    if !identity.taints.is_empty() {
        flags.push(format!("--register-with-taints={}", identity.taint_list()));
    }
    json!({
        "cluster": {
            "name": join.cluster,
            "apiServerEndpoint": join.server,
            "certificateAuthority": join.authority,
            "cidr": join.service_cidr,
        },
        "kubelet": {"config": config, "flags": flags},
    })
}

/// EKS runs AL2's bootstrap script itself, after ours, so a flag has to be written into that.
fn al2_max_pods(pods: u32) -> String {
    format!(
        "#!/bin/sh\nsed -i 's/KUBELET_EXTRA_ARGS=$2/& KUBELET_EXTRA_ARGS+=\" --max-pods={pods}\"/' /etc/eks/bootstrap.sh"
    )
}

pub(super) fn write(boot: &Boot, join: &Join, identity: &Identity) -> String {
    let mut parts: Vec<(&str, String)> = Vec::new();
    if boot.family == AmiFamily::AmazonLinux2023 {
        parts.extend(boot.before.iter().map(|command| (SCRIPT, format!("{SHEBANG}{command}"))));
        let joining = (boot.joiner != Joiner::Eks).then(|| joining(boot, join, identity));
        let configs = joining.into_iter().chain(boot.max_pods.map(max_pods)).map(document);
        parts.extend(configs.chain(boot.instead.clone()).map(|config| (NODE_CONFIG, config)));
    } else {
        let scripts = boot.before.iter().cloned().chain(boot.max_pods.map(al2_max_pods));
        parts.extend(scripts.chain(boot.instead.clone()).map(|script| (SCRIPT, script)));
    }
    if parts.is_empty() {
        return String::new();
    }
    // No part can hold its own hash.
    let boundary = format!("{OUR_BOUNDARY}{}", digest(parts.iter().map(|(_, text)| text), 16));
    let mut text =
        format!("MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary={boundary}\r\n");
    for (kind, body) in parts {
        text += &format!("\r\n--{boundary}\r\n{}", part(kind, &body));
    }
    text + &format!("\r\n--{boundary}--\r\n")
}

/// cloud-init garbles a script's characters beyond ASCII, unless the script comes in base64.
fn part(kind: &str, body: &str) -> String {
    if kind != SCRIPT || body.is_ascii() {
        return format!("Content-Type: {kind}\r\n\r\n{body}\n");
    }
    let body = format!("{body}\n");
    let lines = body.as_bytes().chunks(BYTES_IN_LINE).map(|bytes| BASE64_STANDARD.encode(bytes));
    format!(
        "Content-Type: {kind}; charset=\"utf-8\"\r\nContent-Transfer-Encoding: base64\r\n\r\n{}",
        lines.collect::<Vec<_>>().join("\r\n")
    )
}

/// The decoded parts, if `text` is a MIME document.
pub(super) fn bodies(text: &str) -> impl Iterator<Item = String> {
    let parts = mailparse::parse_mail(text.as_bytes()).map(|it| it.subparts).unwrap_or_default();
    parts.into_iter().filter_map(|part| String::from_utf8(part.get_body_raw().ok()?).ok())
}

/// The number in the script that we, or eksctl, add for it. A user's own may edit the same line.
fn max_pods_in(script: &str, is_ours: bool) -> Option<u32> {
    let pods = script.split_once("--max-pods=")?.1.split('"').next()?.parse().ok()?;
    let is_added = match is_ours {
        true => script.trim_end() == al2_max_pods(pods),
        false => script.starts_with("#!/bin/sh") && script.contains("KUBELET_EXTRA_ARGS=$2"),
    };
    is_added.then_some(pods)
}

pub(super) fn read(text: &str, boot: &mut Boot) -> Option<Identity> {
    let message = mailparse::parse_mail(text.as_bytes()).ok()?;
    let is_ours = message.ctype.params.get("boundary")?.starts_with(OUR_BOUNDARY);
    let (mut scripts, mut configs) = (Vec::new(), Vec::new());
    for part in &message.subparts {
        let body = String::from_utf8(part.get_body_raw().ok()?).ok()?;
        let is_eksctls = !is_ours
            && body.contains("set -o errexit")
            && EKSCTLS_SCRIPTS.iter().any(|word| body.contains(word));
        match part.ctype.mimetype.as_str() {
            SCRIPT if !is_eksctls => scripts.push(body),
            NODE_CONFIG => configs.push(node_config(&body)?),
            _ => {}
        }
    }
    if boot.family != AmiFamily::AmazonLinux2023 {
        boot.instead = scripts.pop_if(|_| boot.joiner == Joiner::CustomImage);
        boot.max_pods = scripts.last().and_then(|script| max_pods_in(script, is_ours));
        scripts.pop_if(|_| boot.max_pods.is_some());
        boot.before = scripts;
        return configs.is_empty().then(Identity::default);
    }
    boot.before = scripts
        .iter()
        .map(|script| script.strip_prefix(SHEBANG).unwrap_or(script).to_owned())
        .collect();
    let (mut configs, mut identity) = (configs.into_iter(), Identity::default());
    if boot.joiner != Joiner::Eks {
        let kubelet = configs.next()?.shift_remove("kubelet").unwrap_or_default();
        boot.kubelet = kubelet["config"].as_object().cloned().unwrap_or_default();
        boot.dns = kubelet["config"]["clusterDNS"][0].as_str().map(str::to_owned);
        identity = Identity::from_flags(
            kubelet["flags"].as_array().into_iter().flatten().filter_map(Value::as_str),
        );
    }
    for spec in configs {
        match only_max_pods(&spec) {
            Some(pods) => boot.max_pods = Some(pods),
            None => boot.instead = Some(document(spec.into())),
        }
    }
    Some(identity)
}
