//! The text of the tests' files, and reading it.

use keelctl_eks::{Cluster, KIND};
use keelctl_manifest::Problems;

const HEAD: &str = "\
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: shop
  region: us-west-2
";

/// It ends inside the group, so that a test can append fields to that.
pub const WEB: &str = "\
managedNodeGroups:
  - name: web
    instanceType: m5.large
    minSize: 2
    desiredCapacity: 2
    maxSize: 4
";

pub const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

/// A file for the cluster `shop`, in which `body` starts on line 6.
pub fn file(body: &str) -> String {
    format!("{HEAD}{}\n", spell_out_arns(body))
}

/// In the tests' files, `IAM:`, `AWS/` and `EKS/` stand for the starts of ARNs.
pub fn spell_out_arns(text: &str) -> String {
    text.replace("IAM:", "arn:aws:iam::123456789012:")
        .replace("AWS/", "arn:aws:iam::aws:policy/")
        .replace("EKS/", "arn:aws:eks::aws:cluster-access-policy/AmazonEKS")
}

/// The cluster, unless the file has errors, and the file's errors and warnings.
pub fn read(text: &str) -> (Option<Cluster>, Problems) {
    let (documents, mut problems) = keelctl_manifest::parse("it.yaml", text, &[KIND]);
    let cluster = Cluster::read_all(documents, &mut problems).pop();
    (cluster.filter(|_| !problems.has_errors()), problems)
}
