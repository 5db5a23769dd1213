apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata:
  name: network
spec:
  stackName: ${var.cluster}-network
  templatePath: ../templates/network.yaml
  stackParameters:
    - key: Cluster
      value: ${var.cluster}
    - key: Cidr
      value: ${var.cidr}
    - key: NatPerZone
      value: ${var.natPerZone}
---
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata:
  name: key
spec:
  stackName: ${var.cluster}-key
  templatePath: ../templates/key.yaml
