//! EKS clusters.

mod access;
mod additions;
mod adopted;
mod checks;
mod control_plane;
mod day_two;
mod drifted_groups;
mod eksctl;
mod eksctl_files;
mod every_example;
mod examples;
mod export;
mod failures;
mod features;
mod fields;
mod files;
mod groups;
mod items;
mod leftovers;
mod machines;
mod migration;
mod neighbours;
mod network;
mod pods;
mod refusals;
mod replacement;
mod resizing;
mod rolling;
mod safety;
mod self_managed;
mod surroundings;
mod takeover;
mod upgrades;

use serde_json::Value;

use crate::support::Cloud;

const HEAD: &str = "\
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: shop
  region: us-west-2
";

/// It ends inside the group, so that a test can append fields to that.
const WEB: &str = "\
managedNodeGroups:
  - name: web
    instanceType: m5.large
    minSize: 2
    desiredCapacity: 2
    maxSize: 4
";

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

/// A cloud in which `HEAD` and `body` have been applied.
fn live(body: &str) -> Cloud {
    let cloud = Cloud::with(&format!("{HEAD}{body}"));
    cloud.apply().ok();
    cloud
}

fn group(cloud: &Cloud, name: &str) -> Value {
    cloud
        .all("EKS::Nodegroup")
        .into_iter()
        .find(|group| group["NodegroupName"] == name)
        .unwrap_or_default()
}

fn group_names(cloud: &Cloud) -> Vec<String> {
    let mut names: Vec<String> = cloud
        .all("EKS::Nodegroup")
        .iter()
        .map(|it| it["NodegroupName"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

fn instances(cloud: &Cloud) -> Vec<String> {
    cloud.ids("EC2::Instance")
}

/// Changes the group `web` behind CloudFormation's back, as an autoscaler or a person would.
fn change_web(cloud: &Cloud, change: Value) {
    cloud.eks_update("shop", ("/node-groups/web/update-config", "?nodegroupName=web"), change);
}

fn nodes(cloud: &Cloud) -> Vec<Value> {
    cloud.kubernetes("shop").list("/api/v1/nodes")
}
