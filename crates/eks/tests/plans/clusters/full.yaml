managedNodeGroups: [{name: web, desiredCapacity: 2}]
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: app, namespace: web, labels: {team: a}}
      attachPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]
      roleName: app
      tags: {cost: web}
    - {metadata: {name: given}, attachRoleARN: "IAM:role/a"}
  podIdentityAssociations:
    - namespace: jobs
      serviceAccountName: runner
      createServiceAccount: true
      permissionPolicy: {Statement: [{Effect: Allow, Action: "s3:*", Resource: "*"}]}
    - {namespace: jobs, serviceAccountName: given, roleARN: "IAM:role/a"}
accessConfig:
  accessEntries:
    - principalARN: "IAM:role/b"
      kubernetesGroups: [viewers]
      accessPolicies: [{policyARN: EKS/ViewPolicy, accessScope: {type: namespace, namespaces: [web]}}]
iamIdentityMappings:
  - {arn: "IAM:role/a", username: ops, groups: ["system:masters"]}
  - {account: "011122223333"}
  - {serviceName: emr-containers, namespace: default}
identityProviders: [{type: oidc, name: staff, issuerURL: "https://staff.example", clientID: kube}]
fargateProfiles: [{name: jobs, selectors: [{namespace: jobs}], tags: {cost: jobs}}]
addons:
  - {name: eks-pod-identity-agent}
  - {name: vpc-cni, useDefaultPodIdentityAssociations: true}
  - {name: metrics-server, configurationValues: '{"replicas":3}', tags: {cost: ops}}
  - {name: aws-efs-csi-driver}
  - name: aws-ebs-csi-driver
    podIdentityAssociations:
      - {namespace: kube-system, serviceAccountName: ebs-csi-controller-sa, wellKnownPolicies: {ebsCSIController: true}}
karpenter: {version: 1.8.1, createServiceAccount: true, withSpotInterruptionQueue: true}
capabilities:
  - name: kro
    type: KRO
    accessPolicies: [{policyARN: EKS/EditPolicy, accessScope: {type: cluster}}]
