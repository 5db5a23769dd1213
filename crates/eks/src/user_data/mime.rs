//! The MIME documents of AL2023, with nodeadm's NodeConfigs, and of managed AL2 groups.

use keelctl_plan::digest;
use serde_json::{Map, Value, json};

use super::{Boot, Identity, Join, Joiner};
use crate::image::AmiFamily;
use crate::spec::drop_empty_tables;
use crate::template::without_nulls;

const SCRIPT: &str = "text/x-shellscript";
const NODE_CONFIG: &str = "application/node.eks.aws";
const SHEBANG: &str = "#!/bin/bash\n";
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
    format!(
        "{:#}",
        json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})
    )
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
        text += &format!("\r\n--{boundary}\r\nContent-Type: {kind}\r\n\r\n{body}\n");
    }
    text + &format!("\r\n--{boundary}--\r\n")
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
        let pods = scripts.pop_if(|script| script.contains("KUBELET_EXTRA_ARGS=$2"));
        boot.max_pods = pods
            .and_then(|script| script.split_once("--max-pods=")?.1.split('"').next()?.parse().ok());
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
