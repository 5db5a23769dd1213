#!/bin/bash
# Sets the variables that a bootstrap script works with.
set -euo pipefail
source /etc/eksctl/kubelet.env

get_metadata() {
  local service=http://169.254.169.254/latest token
  token=$(curl -sS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$service/api/token")
  curl -sS -H "X-aws-ec2-metadata-token: $token" "$service/meta-data/$1"
}

INSTANCE_ID=$(get_metadata instance-id)
INSTANCE_LIFECYCLE=$(get_metadata instance-life-cycle)
NODE_LABELS+=",node-lifecycle=$INSTANCE_LIFECYCLE,alpha.eksctl.io/instance-id=$INSTANCE_ID"
KUBELET_EXTRA_ARGS="--node-labels=$NODE_LABELS${NODE_TAINTS:+ --register-with-taints=$NODE_TAINTS}${MAX_PODS:+ --max-pods=$MAX_PODS}"
KUBELET_CONFIG=/etc/kubernetes/kubelet/kubelet-config.json
KUBELET_EXTRA_CONFIG=/etc/eksctl/kubelet-extra.json
CONTAINER_RUNTIME=containerd
