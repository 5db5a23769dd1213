apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: shop-${var.environment}
  version: ${var.version}
vpc:
  id: ${stack.network.VpcId}
  subnets:
    private:
      a:
        id: ${stack.network.PrivateA}
      b:
        id: ${stack.network.PrivateB}
iam:
  withOIDC: true
managedNodeGroups:
  - name: web
    instanceType: m5.large
    privateNetworking: true
    minSize: 1
    desiredCapacity: ${var.nodes}
    maxSize: 6
