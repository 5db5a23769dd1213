//! What an instance's user data tells its kubelet. Scripts are searched, never run.

use std::io::Read;

use base64::prelude::*;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fields::{Fields, Tags, scalar};

const LONGEST_UNPACKED: u64 = 1 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Kubelet {
    pub cluster: String,
    pub endpoint: String,
    pub authority: String,
    /// Whether it asks EKS for those two.
    #[serde(default)]
    pub looks_up_cluster: bool,
    pub labels: Tags,
    pub taints: Vec<Taint>,
    pub max_pods: Option<i64>,
    /// The system that takes this form of user data.
    pub os_image: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    value: String,
    pub effect: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time_added: Option<String>,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: &str) -> Taint {
        Taint { key: key.into(), value: value.into(), effect: effect.into(), time_added: None }
    }

    /// The taints of a Node.
    pub fn on(node: &Value) -> Vec<Taint> {
        serde_json::from_value(node["spec"]["taints"].clone()).unwrap_or_default()
    }

    /// Reads `key=value:Effect` or `key:Effect`.
    fn parse(text: &str) -> Option<Taint> {
        let (pair, effect) = text.rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some(Taint::new(key, value, effect))
    }
}

impl Kubelet {
    /// `None` if no kubelet would start from this user data.
    pub fn read(encoded: &str) -> Option<Kubelet> {
        let bytes = BASE64_STANDARD.decode(encoded).ok()?;
        let mut text = String::new();
        match bytes[..] {
            [0x1f, 0x8b, ..] => {
                let unpacked = flate2::read::GzDecoder::new(&bytes[..]);
                unpacked.take(LONGEST_UNPACKED).read_to_string(&mut text).ok()?;
            }
            _ => text = String::from_utf8(bytes).ok()?,
        }
        let text = text.replace("\r\n", "\n");
        match text.trim_start() {
            text if text.starts_with("<powershell>") => windows(text),
            text if text.starts_with("#cloud-config") => cloud_config(text),
            text => bottlerocket(text).or_else(|| nodeadm(text)).or_else(|| script(text)),
        }
    }

    fn add_labels(&mut self, list: &str) {
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        self.labels.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    fn add_taints(&mut self, list: &str) {
        self.taints.extend(list.split(',').filter_map(Taint::parse));
    }

    fn add_flags(&mut self, text: &str) {
        for word in text.split(|c: char| c.is_whitespace() || "'\"".contains(c)) {
            match word.split_once('=') {
                Some(("--node-labels", list)) => self.add_labels(list),
                Some(("--register-with-taints", list)) => self.add_taints(list),
                Some(("--max-pods", number)) => self.max_pods = number.parse().ok(),
                _ => {}
            }
        }
    }
}

fn yaml(text: &str) -> Option<Value> {
    serde_saphyr::from_str(text).ok()
}

fn first_match(text: &str, pattern: &str) -> Option<String> {
    Some(Regex::new(pattern).ok()?.captures(text)?.get(1)?.as_str().to_owned())
}

/// nodeadm takes one bare NodeConfig, or merges those in a MIME message.
fn nodeadm(text: &str) -> Option<Kubelet> {
    let configs: Vec<&str> = match first_match(text, r#"(?i)boundary="?([^"\s;]+)"#) {
        None => vec![text],
        Some(boundary) => {
            let boundary = format!("\n--{boundary}");
            let parts = text.split(&boundary).skip(1).filter_map(|part| part.split_once("\n\n"));
            let own = parts.filter(|(headers, _)| headers.contains("application/node.eks.aws"));
            own.map(|(_, body)| body).collect()
        }
    };
    let mut kubelet = Kubelet { os_image: "Amazon Linux 2023".to_owned(), ..Kubelet::default() };
    let mut cluster = Tags::new();
    for config in configs {
        let config = yaml(config)?;
        if config["apiVersion"] != "node.eks.aws/v1alpha1" || config["kind"] != "NodeConfig" {
            return None;
        }
        let spec = &config["spec"];
        cluster.extend(spec.tags("cluster").into_iter().filter(|(_, value)| !value.is_empty()));
        kubelet.max_pods = spec["kubelet"]["config"].int("maxPods").or(kubelet.max_pods);
        kubelet.add_flags(&spec["kubelet"].texts("flags").join(" "));
    }
    cluster.get("cidr")?;
    Some(Kubelet {
        cluster: cluster.remove("name")?,
        endpoint: cluster.remove("apiServerEndpoint")?,
        authority: cluster.remove("certificateAuthority")?,
        ..kubelet
    })
}

fn bottlerocket(text: &str) -> Option<Kubelet> {
    let all: Value = toml::from_str(text).ok()?;
    let settings = &all["settings"]["kubernetes"];
    let mut kubelet = Kubelet {
        cluster: settings.text("cluster-name")?,
        endpoint: settings.text("api-server")?,
        authority: settings.text("cluster-certificate")?,
        labels: settings.tags("node-labels"),
        max_pods: settings.int("max-pods"),
        os_image: "Bottlerocket OS".to_owned(),
        ..Kubelet::default()
    };
    let taints = &settings["node-taints"];
    for (key, given) in taints.entries() {
        let each = taints.texts(key).into_iter().chain(scalar(given));
        each.for_each(|taint| kubelet.add_taints(&format!("{key}={taint}")));
    }
    Some(kubelet)
}

/// A user's own call of Amazon Linux 2's bootstrap script.
fn script(text: &str) -> Option<Kubelet> {
    let mut kubelet = Kubelet {
        cluster: first_match(text, r"(?m)^\s*/etc/eks/bootstrap\.sh +([\w-]+)")?,
        looks_up_cluster: true,
        os_image: "Amazon Linux 2".to_owned(),
        ..Kubelet::default()
    };
    kubelet.add_flags(text);
    Some(kubelet)
}

/// The bootstrap script takes its settings from a file of variables.
fn cloud_config(text: &str) -> Option<Kubelet> {
    let config = yaml(text).filter(|config| !config.list("runcmd").is_empty())?;
    let mut files = config.list("write_files").iter();
    let variables =
        files.find(|file| file.text_or("path", "").ends_with("/kubelet.env"))?.text("content")?;
    let variable = |name| {
        let value = variables.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.map(|value| value.trim_matches(['\'', '"']).to_owned())
    };
    let mut kubelet = Kubelet {
        cluster: variable("CLUSTER_NAME")?,
        endpoint: variable("API_SERVER_URL")?,
        authority: variable("B64_CLUSTER_CA")?,
        max_pods: variable("MAX_PODS").and_then(|number| number.parse().ok()),
        os_image: "Ubuntu".to_owned(),
        ..Kubelet::default()
    };
    kubelet.add_labels(&variable("NODE_LABELS").unwrap_or_default());
    kubelet.add_taints(&variable("NODE_TAINTS").unwrap_or_default());
    Some(kubelet)
}

/// The settings are parameters of the bootstrap script, or variables for a user's own call of it.
fn windows(text: &str) -> Option<Kubelet> {
    let setting = |name| first_match(text, &format!(r#"[-$]{name}[ =]+['"]([^'"$]+)['"]"#));
    let mut kubelet = Kubelet {
        cluster: setting("EKSClusterName")?,
        endpoint: setting("APIServerEndpoint")?,
        authority: setting("Base64ClusterCA")?,
        os_image: "Windows Server".to_owned(),
        ..Kubelet::default()
    };
    kubelet.add_flags(text);
    Some(kubelet)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const NODEADM: &str = "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\
        Content-Type: text/x-shellscript\r\n\r\necho hi\r\n--b\r\nContent-Type: application/node.eks.aws\r\n\r\n\
        {apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {kubelet: {flags: [--node-labels=a=1, '--register-with-taints=t=v:NoSchedule']}, \
        cluster: {name: c, apiServerEndpoint: e, certificateAuthority: ca, cidr: x}}}\r\n--b--";

    fn read(bytes: impl AsRef<[u8]>) -> Option<Kubelet> {
        Kubelet::read(&BASE64_STANDARD.encode(bytes))
    }

    #[test]
    fn each_form_gives_the_cluster_labels_and_taints() {
        let toml = "[settings.kubernetes]\ncluster-name='c'\napi-server='e'\ncluster-certificate='ca'\n\
            node-labels.a='1'\nnode-taints.t=['v:NoSchedule']";
        let windows = "<powershell>& $File -EKSClusterName 'c' -APIServerEndpoint \"e\" -Base64ClusterCA 'ca' \
            -KubeletExtraArgs '--node-labels=a=1 --register-with-taints=t=v:NoSchedule'";
        let mut ubuntu = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let variables = "CLUSTER_NAME=c\nAPI_SERVER_URL=e\nB64_CLUSTER_CA=ca\nNODE_LABELS=a=1\nNODE_TAINTS=t=v:NoSchedule";
        write!(ubuntu, "#cloud-config\n{{runcmd: [go], write_files: [{{path: /x/kubelet.env, content: {variables:?}}}]}}").unwrap();
        for kubelet in [read(NODEADM), read(toml), read(windows), read(ubuntu.finish().unwrap())] {
            let Kubelet { cluster, endpoint, authority, labels, taints, .. } = kubelet.unwrap();
            assert_eq!([cluster, endpoint, authority], ["c", "e", "ca"]);
            assert_eq!(labels["a"], "1");
            assert!(taints == [Taint::new("t", "v", "NoSchedule")]);
        }
    }

    #[test]
    fn nodeadm_needs_the_service_range() {
        assert!(read(NODEADM.replace(", cidr: x", "")).is_none());
    }
}
