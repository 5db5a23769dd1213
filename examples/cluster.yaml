# A cluster with two managed node groups. The format is eksctl's.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig

metadata:
  name: shop
  region: us-west-2
  version: "1.35"
  tags:
    team: platform

cloudWatch:
  clusterLogging:
    enableTypes: [audit, authenticator]

managedNodeGroups:
  - name: web
    instanceType: m5.large
    minSize: 2
    desiredCapacity: 2
    maxSize: 6
    privateNetworking: true
    labels:
      role: web

  - name: batch
    amiFamily: Bottlerocket
    instanceTypes: [c5.xlarge, c5a.xlarge]
    spot: true
    minSize: 0
    desiredCapacity: 1
    maxSize: 10
    privateNetworking: true
    volumeSize: 120
    volumeEncrypted: true
    taints:
      - key: workload
        value: batch
        effect: NoSchedule
