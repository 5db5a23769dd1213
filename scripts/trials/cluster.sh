# The trials of one EKS cluster, which each edit its file and apply it.
#
# shellcheck shell=bash disable=SC2154 # scripts/try-on-aws sets the variables.

cluster_trials() {
  trial "a create, with its lookups, quota checks and throwaway stack" try_create
  trial "a size" on_cluster change 'maxSize: 2' 'maxSize: 3' maxSize
  trial "an upgrade, which goes around the template" on_cluster try_upgrade
  trial "a private endpoint" on_cluster change 'privateAccess: false' 'privateAccess: true' privateAccess
  trial "tags alone, on running machines and in a stack that those went around" \
    on_cluster change 'team: one' 'team: two' team
  trial "a managed group's roll" on_cluster change 'volumeSize: 20' 'volumeSize: 21' volumeSize
  trial "a successor, and a drain" on_cluster change t3.medium t3.large 't3.medium → t3.large'
  trial "a self-managed group, and its roll" on_cluster try_self_managed
  trial "a pod identity" on_cluster try_pod_identity
  trial "the removal of an add-on's role" on_cluster try_addon_role
  trial "a Fargate profile" on_cluster try_fargate
  trial "an export of the cluster, which plans no change" on_cluster try_export
  trial "the charts of Karpenter and the load balancer controller" on_cluster try_charts
  # This one comes late, since no pod gets an address if it fails.
  trial "the CNI's move to a pod identity" on_cluster try_cni_identity
  trial "a destroy of the cluster" on_cluster try_destroy
}

describe_cluster() {
  cat >cluster.yaml <<YAML
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: $name
  region: $region${version:+
  version: $version}
  tags: {team: one, karpenter.sh/discovery: $name}
vpc: {clusterEndpoints: {publicAccess: true, privateAccess: false}}
addons:
  - {name: vpc-cni}
  - {name: eks-pod-identity-agent}
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: trial, namespace: default}
      attachPolicy: $(harmless_policy)
managedNodeGroups:
  - {name: web, instanceType: t3.medium, minSize: 2, maxSize: 2, volumeSize: 20, privateNetworking: true}
YAML
}

harmless_policy() {
  echo '{Version: "2012-10-17", Statement: [{Effect: Allow, Action: "sts:GetCallerIdentity", Resource: "*"}]}'
}

# The charts are those of `keelctl init`, at the versions that it pins.
describe_charts() {
  run init starter --yes >/dev/null
  # shellcheck disable=SC2016 # A reference of keelctl's.
  edit starter/base/platform.yaml '${stack.network.VpcId}' "\${cluster.$name.vpcId}"
  # With no CPUs allowed, Karpenter starts no instance.
  echo "{cluster: $name, region: $region, capacityTypes: [on-demand], cpuLimit: 0}" >vars.yaml
  cat >identity.yaml <<YAML
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: $name, region: $region}
iam:
  podIdentityAssociations:
    - namespace: kube-system
      serviceAccountName: aws-load-balancer-controller
      wellKnownPolicies: {awsLoadBalancerController: true}
YAML
  { sed 3q identity.yaml && sed -n '/^karpenter:/,/^$/p' starter/base/cluster.yaml; } >karpenter.yaml
  charts=(-f cluster.yaml identity.yaml karpenter.yaml starter/base/platform.yaml --var-file vars.yaml)
  run validate "${charts[@]}"
}

try_create() {
  # A file with only the name lets no trial's edit stand in the way of the removal.
  sed '/^  region:/q' cluster.yaml >bare.yaml
  at_the_end "${keelctl[@]}" destroy --yes -f bare.yaml --allow-destroy "cluster/$name*"
  converge cluster.yaml nodegroup/web
  run status --detailed-exitcode -f cluster.yaml
  # With no version, the file still fits after an upgrade that failed halfway.
  grep -v '^  version:' cluster.yaml >passed.yaml
}

# Each trial starts from the last file that passed, so that it does not repeat a failed edit.
on_cluster() {
  [[ -e passed.yaml ]] || not_tried_if "the cluster was not made"
  cp passed.yaml cluster.yaml
  "$@"
  cp cluster.yaml passed.yaml
}

# change OLD NEW TEXT [FLAGS...]
change() {
  edit cluster.yaml "$1" "$2"
  converge cluster.yaml "${@:3}"
}

# add LINE TEXT
add() {
  echo "$1" >>cluster.yaml
  converge cluster.yaml "$2"
}

try_upgrade() {
  [[ -n $version ]] || not_tried_if "it needs a VERSION to start from"
  local next=1.$((${version#1.} + 1))
  change metadata: "metadata:"$'\n'"  version: \"$next\"" "$version → $next"
}

try_self_managed() {
  add 'nodeGroups: [{name: own, instanceType: t3.small, desiredCapacity: 1, volumeSize: 20, privateNetworking: true}]' \
    nodegroup/own
  change t3.small t3.medium '1 node drained and replaced'
}

try_pod_identity() {
  converge identity.yaml podidentity/kube-system/aws-load-balancer-controller
  run export "$name"
  says 'serviceAccountName: aws-load-balancer-controller'
}

# export_addon NAME: leaves in `said` what EKS has for that add-on.
export_addon() {
  run export "$name"
  awk -v name="$1" '/^[a-z]|^ ? ?- / { is_it = ($NF == name) } is_it' said >addon
  mv addon said
  says "$1"
}

# keelctl takes it that EKS removes a role which an update leaves out. The CNI and the storage drivers
# would get a default role instead. This add-on is never allowed to write to CloudWatch.
try_addon_role() {
  local addon=amazon-cloudwatch-observability
  local item="  - {name: $addon, configurationValues: 'containerLogs: {enabled: false}'" policy
  policy=", attachPolicy: $(harmless_policy)"
  change addons: "addons:"$'\n'"$item$policy}" "addon/$addon"
  export_addon "$addon"
  says attachPolicy
  change "$item$policy" "$item" "addon/$addon"
  export_addon "$addon"
  never_says attachPolicy
  never_says serviceAccountRoleARN
  change "$item}"$'\n' '' "addon/$addon" --prune
}

try_fargate() {
  add 'fargateProfiles: [{name: idle, selectors: [{namespace: idle}]}]' fargateprofile/idle
}

try_export() {
  "${keelctl[@]}" export "$name" >export.yaml 2>>log || fail "keelctl export failed"
  logged cat export.yaml
  says 'name: web'
  run plan --detailed-exitcode -f export.yaml
}

# An apply succeeds only once the charts' pods are ready.
try_charts() {
  not_tried_if "$no_helm"
  run apply --yes "${charts[@]}"
  says release/karpenter/karpenter
  says release/kube-system/aws-load-balancer-controller
  run plan --detailed-exitcode "${charts[@]}"
  run status "${charts[@]}"
  touch has-charts
}

# The nodes' role lacks the CNI's policy, so its pods turn ready only if the identity really works.
try_cni_identity() {
  change '{name: vpc-cni}' '{name: vpc-cni, useDefaultPodIdentityAssociations: true}' addon/vpc-cni
  export_addon vpc-cni
  says 'serviceAccountName: aws-node'
  never_says attachPolicyARNs
}

try_destroy() {
  local files=(-f cluster.yaml)
  if [[ -e has-charts ]]; then files=("${charts[@]}"); fi
  run destroy --yes "${files[@]}" --allow-destroy "cluster/$name*"
  exits 2 status --detailed-exitcode -f bare.yaml
  says "does not exist"
}
