# Only what prod has otherwise than base/cluster.yaml.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: shop-prod
cloudWatch:
  clusterLogging:
    enableTypes: [audit, authenticator]
managedNodeGroups:
  - name: web
    instanceType: m5.xlarge
