apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: ${var.cluster}
  version: ${var.kubernetes}
  tags:
    # Karpenter's node classes find subnets and security groups by this tag.
    karpenter.sh/discovery: ${var.cluster}

vpc:
  id: ${stack.network.VpcId}
  subnets:
    private:
#<zone>
      @zone@:
        id: ${stack.network.Private@Zone@}
#</zone>
  clusterEndpoints: {privateAccess: true, publicAccess: true}
  publicAccessCIDRs: ${var.apiClients}

accessConfig:
  # Whoever applies this first administers the cluster. List the others under accessEntries.
  authenticationMode: API

secretsEncryption:
  keyARN: ${stack.key.Arn}

cloudWatch:
  clusterLogging:
    enableTypes: [api, audit, authenticator]
    logRetentionInDays: ${var.logDays}

addons:
  - name: eks-pod-identity-agent
  - name: vpc-cni
    useDefaultPodIdentityAssociations: true
  - name: aws-ebs-csi-driver
    useDefaultPodIdentityAssociations: true

iam:
  podIdentityAssociations:
    - namespace: kube-system
      serviceAccountName: aws-load-balancer-controller
      wellKnownPolicies: {awsLoadBalancerController: true}

# These nodes run the controllers. Karpenter adds nodes for whatever does not fit on them.
managedNodeGroups:
  - name: system
    instanceType: m6i.large
    privateNetworking: true
    volumeEncrypted: true
    minSize: 2
    desiredCapacity: 2
    maxSize: 4

karpenter:
  version: 1.9.0
  withSpotInterruptionQueue: true
