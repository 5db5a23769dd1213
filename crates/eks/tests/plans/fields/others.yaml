- name: creation
  isNew: true
  base:
    iam: {withOIDC: true}
    karpenter: {version: 1.8.1}
    gitops: {flux: {gitProvider: github}}
    vpc:
      subnets:
        public: {a: {az: us-west-2a, cidr: 192.168.0.0/20}, b: {az: us-west-2b, cidr: 192.168.16.0/20}}
        private: {a: {az: us-west-2a, cidr: 192.168.32.0/20}, b: {az: us-west-2b, cidr: 192.168.48.0/20}}
  installs:
    karpenter.version: 1.8.2
    gitops.flux.gitProvider: gitlab
    gitops.flux.flags: {owner: us}
  fields:
    addonsConfig.disableDefaultAddons: true
    vpc.subnets:
      public: {a: {az: us-west-2c, cidr: 192.168.0.0/20}, b: {az: us-west-2b, cidr: 192.168.16.0/20}}
      private: {a: {az: us-west-2c, cidr: 192.168.32.0/20}, b: {az: us-west-2b, cidr: 192.168.48.0/20}}
    vpc.subnets.public.a.cidr: 192.168.64.0/20
    vpc.subnets.private.a.cidr: 192.168.64.0/20

- name: updates
  base:
    addons: [{name: kube-proxy}]
    localZones: [us-west-2-lax-1a, us-west-2-lax-1b]
  pending:
    managedNodeGroups: [{name: managed}]
    nodeGroups: [{name: own, localZones: [us-west-2-lax-1a]}]
    metadata.version: "1.35"
    addons[].configurationValues: "mode: ipvs"
  fields:
    metadata.annotations: {a: b}
    metadata.forceUpdateVersion: true
    metadata.rollbackConfig.timeoutMinutes: 120
    addons[].resolveConflicts: none
    managedNodeGroups[].name: other
    nodeGroups[].name: other
    nodeGroups[].localZones: [us-west-2-lax-1b]

- name: rejected
  isNew: true
  base:
    iam:
      withOIDC: true
      serviceAccounts: [{metadata: {name: a}, wellKnownPolicies: {autoScaler: true}}]
    addons:
      - name: aws-ebs-csi-driver
        podIdentityAssociations:
          - {namespace: kube-system, serviceAccountName: ebs-csi-controller-sa, wellKnownPolicies: {ebsCSIController: true}}
      - {name: eks-pod-identity-agent}
    identityProviders: [{type: oidc, name: one, issuerURL: "https://one.example", clientID: one}]
    fargateProfiles: [{name: one, selectors: [{namespace: web}]}]
    capabilities: [{name: kro, type: KRO}]
    managedNodeGroups: [{name: managed}]
    nodeGroups: [{name: own}]
  fields: {metadata.region: us-east-2}
  rejects:
    outpost: {controlPlaneInstanceType: m5.large}
    addons[].podIdentityAssociations[].policy: "{}"
    addons[].podIdentityAssociations[].targetRoleARN: "arn:aws:iam::123456789012:role/a"
    identityProviders[].type: saml
    capabilities[].deletePropagationPolicy: DELETE
    nodeGroups[].updateConfig.updateStrategy: MINIMAL
    managedNodeGroups[].outpostARN: "arn:aws:outposts:us-west-2:123456789012:outpost/op-1"
    managedNodeGroups[].iam.instanceProfileARN: "arn:aws:iam::123456789012:instance-profile/a"
    managedNodeGroups[].placement.spreadLevel: host
    managedNodeGroups[].securityGroups.withLocal: true
    managedNodeGroups[].securityGroups.withShared: true
    managedNodeGroups[].ssh.enableSsm: false
    nodeGroups[].outpostARN: "arn:aws:outposts:us-west-2:123456789012:outpost/op-1"
    nodeGroups[].asgMetricsCollection[].granularity: 5Minute
    nodeGroups[].containerRuntime: dockerd
    nodeGroups[].placement.spreadLevel: host
    nodeGroups[].ssh.enableSsm: false
  warns:
    iam.serviceAccounts[].status: {roleARN: "arn:aws:iam::123456789012:role/a"}
    fargateProfiles[].status: ACTIVE
    addons[].podIdentityAssociations[].createServiceAccount: true
    addons[].podIdentityAssociations[].disableSessionTags: true
