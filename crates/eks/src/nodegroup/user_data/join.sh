#!/bin/bash
# Joins the cluster, then gives the kubelet the group's own settings.
source /var/lib/cloud/scripts/eksctl/bootstrap.helper.sh

/etc/eks/bootstrap.sh "$CLUSTER_NAME" --apiserver-endpoint "$API_SERVER_URL" \
  --b64-cluster-ca "$B64_CLUSTER_CA" --dns-cluster-ip "$CLUSTER_DNS" \
  --kubelet-extra-args "$KUBELET_EXTRA_ARGS"

if [[ $(<"$KUBELET_EXTRA_CONFIG") != '{}' ]]; then
  merged=$(jq --slurpfile extra "$KUBELET_EXTRA_CONFIG" '. * $extra[0]' "$KUBELET_CONFIG")
  echo "$merged" >"$KUBELET_CONFIG"
  if command -v snap >/dev/null; then snap restart kubelet-eks; else systemctl restart kubelet; fi
fi
