//! The cloud-config of Ubuntu and of self-managed AL2 groups.
//!
//! Its paths and variables are eksctl's, because users' `overrideBootstrapCommand`s rely on them.

use serde_json::{Value, json};

use super::boot::{Boot, Identity, Join, as_yaml};
use crate::nodegroup::image::AmiFamily;

const HEADER: &str = "#cloud-config\n";
const VARIABLES: &str = "/etc/eksctl/kubelet.env";
const KUBELET_EXTRAS: &str = "/etc/eksctl/kubelet-extra.json";
const SCRIPTS: &str = "/var/lib/cloud/scripts/eksctl";
const HELPER: &str = "bootstrap.helper.sh";

pub(super) fn write(boot: &Boot, join: &Join, identity: &Identity) -> String {
    let variables = [
        ("CLUSTER_NAME", join.cluster.clone()),
        ("API_SERVER_URL", join.server.clone()),
        ("B64_CLUSTER_CA", join.authority.clone()),
        ("CLUSTER_DNS", boot.dns(join).to_owned()),
        ("NODE_LABELS", identity.label_list()),
        ("NODE_TAINTS", identity.taint_list()),
        ("MAX_PODS", boot.max_pods.map(|pods| pods.to_string()).unwrap_or_default()),
    ];
    let variables = variables.map(|(name, value)| format!("{name}={value}\n")).concat();
    let mut kubelet = Value::from(boot.kubelet.clone());
    kubelet.sort_all_objects();
    let file = |path: &str, mode: &str, content: &str| json!({"path": path, "permissions": mode, "content": content});
    let mut files = vec![
        file(VARIABLES, "0644", &variables),
        file(KUBELET_EXTRAS, "0644", &kubelet.to_string()),
        file(&format!("{SCRIPTS}/{HELPER}"), "0755", include_str!("helper.sh")),
    ];
    let shell = |command: &String| json!(["/bin/bash", "-c", command]);
    let mut commands: Vec<Value> = boot.before.iter().chain(&boot.instead).map(shell).collect();
    if boot.instead.is_none() {
        let system = if boot.family == AmiFamily::AmazonLinux2 { "al2" } else { "ubuntu" };
        let path = format!("{SCRIPTS}/bootstrap.{system}.sh");
        files.push(file(&path, "0755", include_str!("join.sh")));
        commands.push(json!([path]));
    }
    format!("{HEADER}{}\n", as_yaml(&json!({"write_files": files, "runcmd": commands})))
}

pub(super) fn read(text: &str, boot: &mut Boot) -> Option<Identity> {
    let config: Value = serde_saphyr::from_str(text.strip_prefix(HEADER)?).ok()?;
    let content = |path: &str| {
        let mut files = config["write_files"].as_array()?.iter();
        files.find(|file| file["path"] == path)?["content"].as_str()
    };
    let variables = content(VARIABLES)?;
    let variable = |name: &str| {
        let mut pairs = variables.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(key, _)| *key == name).map_or("", |(_, value)| value)
    };
    let commands = config["runcmd"].as_array()?;
    let joins = |command: &Value| {
        command[0]
            .as_str()
            .is_some_and(|path| path.contains("/bootstrap.") && !path.ends_with(HELPER))
    };
    boot.before =
        commands.iter().filter_map(|command| command[2].as_str().map(str::to_owned)).collect();
    boot.instead = boot.before.pop_if(|_| !commands.iter().any(joins));
    boot.kubelet = content(KUBELET_EXTRAS)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    boot.max_pods = variable("MAX_PODS").parse().ok();
    boot.dns = Some(variable("CLUSTER_DNS").to_owned()).filter(|dns| !dns.is_empty());
    Some(Identity::parse(variable("NODE_LABELS"), variable("NODE_TAINTS")))
}
