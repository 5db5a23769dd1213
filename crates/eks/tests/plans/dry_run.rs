//! What `eksctl create cluster --dry-run` prints.

/// The cluster-wide defaults that `eksctl create cluster --dry-run` spells out.
pub const PRINTED: &str = "\
accessConfig: {authenticationMode: API_AND_CONFIG_MAP}
addonsConfig: {}
cloudWatch: {clusterLogging: {}}
iam: {vpcResourceControllerPolicy: true, withOIDC: false}
kubernetesNetworkConfig: {ipFamily: IPv4}
privateCluster: {enabled: false, skipEndpointCreation: false}
upgradePolicy: {}
vpc:
  autoAllocateIPv6: false
  cidr: 192.168.0.0/16
  clusterEndpoints: {privateAccess: false, publicAccess: true}
  manageSharedNodeSecurityGroupRules: true
  nat: {gateway: Single}
";

/// Those of a group of either kind.
pub const PRINTED_GROUP: &str = "\
- name: web
  amiFamily: AmazonLinux2023
  disableIMDSv1: true
  disablePodIMDS: false
  iam: {withAddonPolicies: {albIngress: false, appMesh: null, autoScaler: false, xRay: false}}
  instanceSelector: {}
  labels: {alpha.eksctl.io/cluster-name: shop, alpha.eksctl.io/nodegroup-name: web}
  privateNetworking: false
  ssh: {allow: false, publicKeyPath: ''}
  volumeIOPS: 3000
  volumeThroughput: 125
  volumeType: gp3
";

pub fn printed_managed(more: &str) -> String {
    format!(
        "managedNodeGroups:\n{PRINTED_GROUP}  releaseVersion: ''
  securityGroups: {{withLocal: null, withShared: null}}
  tags: {{alpha.eksctl.io/nodegroup-name: web, alpha.eksctl.io/nodegroup-type: managed}}
  {more}\n"
    )
}
