//! The sandbox's Kubernetes side and its instances, on which the tests of nodes rest.

mod joining;
mod objects;

use crate::support::Cloud;

const BARE: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop, region: us-west-2}\n";
const WEB: &str = "managedNodeGroups: [{name: web, desiredCapacity: 2, minSize: 1, maxSize: 3}]\n";

fn with_cluster(cloud: Cloud, more: &str) -> Cloud {
    cloud.write("it.yaml", format!("{BARE}{more}"));
    cloud.apply().ok();
    cloud
}
