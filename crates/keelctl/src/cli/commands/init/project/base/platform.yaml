apiVersion: keelctl/v1alpha1
kind: HelmRelease
metadata:
  name: aws-load-balancer-controller
  namespace: kube-system
spec:
  cluster: ${var.cluster}
  chart: aws-load-balancer-controller
  repo: https://aws.github.io/eks-charts
  version: 1.14.0
  values:
    clusterName: ${var.cluster}
    region: ${var.region}
    vpcId: ${stack.network.VpcId}
    serviceAccount:
      name: aws-load-balancer-controller
---
apiVersion: keelctl/v1alpha1
kind: KubernetesObjects
metadata:
  name: node-pools
spec:
  cluster: ${var.cluster}
  paths: [../k8s/node-pools.yaml]
  dependsOn: [{name: karpenter}]
---
apiVersion: keelctl/v1alpha1
kind: KubernetesObjects
metadata:
  name: storage
spec:
  cluster: ${var.cluster}
  paths: [../k8s/storage.yaml]
