apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata:
  name: network
spec:
  stackName: shop-${var.environment}-network
  templatePath: ../templates/network.yaml
---
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata:
  name: roles
spec:
  stackName: shop-${var.environment}-roles
  templatePath: ../templates/roles.yaml
  stackParameters:
    - key: Issuer
      value: ${cluster.shop-${var.environment}.oidcIssuer}
