# A cluster with a self-managed node group, whose nodes keelctl rolls itself.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig

metadata:
  name: lab
  region: us-west-2
  version: "1.34"

nodeGroups:
  - name: workers
    instanceType: m5.large
    minSize: 2
    desiredCapacity: 3
    maxSize: 6
    privateNetworking: true
    labels:
      role: worker
