- name: roles_for_pods
  given: &given
    Resources:
      One: &role
        Type: AWS::IAM::Role
        Properties:
          AssumeRolePolicyDocument:
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Principal:
                  Service: [pods.eks.amazonaws.com, capabilities.eks.amazonaws.com, eks-fargate-pods.amazonaws.com]
      Two: *role
    Outputs:
      One: {Value: {"Fn::GetAtt": [One, Arn]}}
      Two: {Value: {"Fn::GetAtt": [Two, Arn]}}
  base:
    addons: [{name: eks-pod-identity-agent}]
    iam:
      withOIDC: true
      serviceAccounts:
        - metadata: {name: made}
          attachPolicyARNs: &policies ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
          roleOnly: true
        - {metadata: {name: own}, attachRoleARN: ((One))}
      podIdentityAssociations:
        - namespace: web
          serviceAccountName: made
          permissionPolicy: &document {Statement: [{Effect: Allow, Action: "s3:GetObject", Resource: "*"}]}
        - {namespace: web, serviceAccountName: own, roleARN: ((One)), disableSessionTags: true}
  fields:
    iam.withOIDC: false
    iam.serviceAccounts[1].metadata.name: other
    iam.serviceAccounts[1].metadata.namespace: other
    iam.serviceAccounts[1].metadata.labels: {a: b}
    iam.serviceAccounts[1].metadata.annotations: {a: b}
    iam.serviceAccounts[1].attachRoleARN: ((Two))
    iam.serviceAccounts[].attachPolicyARNs: &others ["arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"]
    iam.serviceAccounts[].attachPolicy: *document
    iam.serviceAccounts[].permissionsBoundary: &boundary "arn:aws:iam::aws:policy/PowerUserAccess"
    iam.serviceAccounts[].roleName: named
    iam.serviceAccounts[].roleOnly: false
    iam.serviceAccounts[].subjectPattern: "made-*"
    iam.serviceAccounts[].tags: {a: b}
    iam.serviceAccounts[].wellKnownPolicies.autoScaler: true
    iam.serviceAccounts[].wellKnownPolicies.awsLoadBalancerController: true
    iam.serviceAccounts[].wellKnownPolicies.certManager: true
    iam.serviceAccounts[].wellKnownPolicies.ebsCSIController: true
    iam.serviceAccounts[].wellKnownPolicies.efsCSIController: true
    iam.serviceAccounts[].wellKnownPolicies.externalDNS: true
    iam.serviceAccounts[].wellKnownPolicies.imageBuilder: true
    iam.podIdentityAssociations[].namespace: other
    iam.podIdentityAssociations[].serviceAccountName: other
    iam.podIdentityAssociations[].createServiceAccount: true
    iam.podIdentityAssociations[].roleName: named
    iam.podIdentityAssociations[].permissionsBoundaryARN: *boundary
    iam.podIdentityAssociations[].permissionPolicyARNs: *others
    iam.podIdentityAssociations[].permissionPolicy: &wider {Statement: [{Effect: Allow, Action: "s3:*", Resource: "*"}]}
    iam.podIdentityAssociations[].permissionPolicyName: named
    iam.podIdentityAssociations[].targetRoleARN: ((Two))
    iam.podIdentityAssociations[].disableSessionTags: true
    iam.podIdentityAssociations[].tags: {a: b}
    iam.podIdentityAssociations[1].roleARN: ((Two))
    iam.podIdentityAssociations[1].policy: '{"Statement": [{"Effect": "Deny", "Action": "s3:*", "Resource": "*"}]}'
    iam.podIdentityAssociations[].wellKnownPolicies.autoScaler: true
    iam.podIdentityAssociations[].wellKnownPolicies.awsLoadBalancerController: true
    iam.podIdentityAssociations[].wellKnownPolicies.certManager: true
    iam.podIdentityAssociations[].wellKnownPolicies.ebsCSIController: true
    iam.podIdentityAssociations[].wellKnownPolicies.efsCSIController: true
    iam.podIdentityAssociations[].wellKnownPolicies.externalDNS: true
    iam.podIdentityAssociations[].wellKnownPolicies.imageBuilder: true

- name: addons
  given: *given
  base:
    iam: {withOIDC: true}
    addons:
      - {name: vpc-cni}
      - name: aws-ebs-csi-driver
        podIdentityAssociations:
          - {namespace: kube-system, serviceAccountName: ebs-csi-controller-sa, permissionPolicy: *document}
      - name: aws-efs-csi-driver
        podIdentityAssociations:
          - {namespace: kube-system, serviceAccountName: efs-csi-controller-sa, roleARN: ((One))}
      - {name: amazon-cloudwatch-observability, attachPolicyARNs: *policies}
      - {name: eks-pod-identity-agent}
  fields:
    addons[].version: latest
    addons[].configurationValues: "a: 1"
    addons[].namespaceConfig.namespace: other
    addons[].tags: {a: b}
    addons[].serviceAccountRoleARN: ((One))
    addons[].attachPolicyARNs: *others
    addons[].attachPolicy: *document
    addons[].permissionsBoundary: *boundary
    addons[].trustedServiceAccounts: [other]
    addons[].useDefaultPodIdentityAssociations: true
    addons[].publishers: [other]
    addons[].types: [other]
    addons[].owners: [other]
    addons[3].wellKnownPolicies.autoScaler: true
    addons[3].wellKnownPolicies.awsLoadBalancerController: true
    addons[3].wellKnownPolicies.certManager: true
    addons[3].wellKnownPolicies.ebsCSIController: true
    addons[3].wellKnownPolicies.efsCSIController: true
    addons[3].wellKnownPolicies.externalDNS: true
    addons[3].wellKnownPolicies.imageBuilder: true
    addons[1].podIdentityAssociations[].namespace: other
    addons[1].podIdentityAssociations[].serviceAccountName: other
    addons[1].podIdentityAssociations[].roleName: named
    addons[1].podIdentityAssociations[].permissionsBoundaryARN: *boundary
    addons[1].podIdentityAssociations[].permissionPolicyARNs: *others
    addons[1].podIdentityAssociations[].permissionPolicy: *wider
    addons[1].podIdentityAssociations[].permissionPolicyName: named
    addons[1].podIdentityAssociations[].tags: {a: b}
    addons[2].podIdentityAssociations[].roleARN: ((Two))
    addons[1].podIdentityAssociations[].wellKnownPolicies.autoScaler: true
    addons[1].podIdentityAssociations[].wellKnownPolicies.awsLoadBalancerController: true
    addons[1].podIdentityAssociations[].wellKnownPolicies.certManager: true
    addons[1].podIdentityAssociations[].wellKnownPolicies.ebsCSIController: true
    addons[1].podIdentityAssociations[].wellKnownPolicies.efsCSIController: true
    addons[1].podIdentityAssociations[].wellKnownPolicies.externalDNS: true
    addons[1].podIdentityAssociations[].wellKnownPolicies.imageBuilder: true

- name: access
  given: *given
  base:
    addons: [{name: kube-proxy}]
    accessConfig:
      accessEntries:
        - principalARN: ((One))
          accessPolicies: &views
            - policyARN: "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"
              accessScope: {type: namespace, namespaces: [web]}
        - {principalARN: ((Two))}
    iamIdentityMappings:
      - {arn: ((One)), username: shadowed}
      - {arn: ((One)), username: one}
      - {account: "111122223333"}
      - {serviceName: emr-containers, namespace: emr}
    identityProviders: [{type: oidc, name: one, issuerURL: "https://one.example", clientID: one}]
  fields:
    addons[].name: eks-pod-identity-agent
    addonsConfig.autoApplyPodIdentityAssociations: true
    accessConfig.accessEntries[].principalARN: "arn:aws:iam::111122223333:role/other"
    accessConfig.accessEntries[1].type: EC2_LINUX
    accessConfig.accessEntries[].kubernetesGroups: [a]
    accessConfig.accessEntries[].kubernetesUsername: a
    accessConfig.accessEntries[].accessPolicies[].policyARN: &edit "arn:aws:eks::aws:cluster-access-policy/AmazonEKSEditPolicy"
    accessConfig.accessEntries[].accessPolicies[].accessScope: {type: cluster}
    accessConfig.accessEntries[].accessPolicies[].accessScope.namespaces: [other]
    iamIdentityMappings[1].arn: ((Two))
    iamIdentityMappings[1].username: other
    iamIdentityMappings[1].groups: [a]
    iamIdentityMappings[1].noDuplicateARNs: true
    iamIdentityMappings[2].account: "444455556666"
    iamIdentityMappings[2]: {serviceName: emr-containers, namespace: other}
    iamIdentityMappings[3].namespace: other
    identityProviders[].name: other
    identityProviders[].issuerURL: "https://other.example"
    identityProviders[].clientID: other
    identityProviders[].usernameClaim: a
    identityProviders[].usernamePrefix: a
    identityProviders[].groupsClaim: a
    identityProviders[].groupsPrefix: a
    identityProviders[].requiredClaims: {a: b}
    identityProviders[].tags: {a: b}

- name: workloads
  given: *given
  base:
    iam: {withOIDC: true}
    karpenter: {version: 1.8.1, createServiceAccount: true}
    fargateProfiles: [{name: one, selectors: [{namespace: web}]}]
    capabilities:
      - {name: kro, type: KRO, accessPolicies: *views}
      - name: argo
        type: ARGOCD
        roleArn: ((One))
        configuration:
          argocd:
            awsIdc: {idcInstanceArn: "arn:aws:sso:::instance/ssoins-1111111111111111"}
            rbacRoleMappings: [{role: ADMIN, identities: [{id: one, type: SSO_USER}]}]
  fields:
    karpenter.createServiceAccount: false
    karpenter.defaultInstanceProfile: named
    karpenter.withSpotInterruptionQueue: true
    fargateProfiles[].name: other
    fargateProfiles[].podExecutionRoleARN: ((Two))
    fargateProfiles[].selectors[].namespace: other
    fargateProfiles[].selectors[].labels: {a: b}
    fargateProfiles[].subnets: [subnet-0123456789abcdef0]
    fargateProfiles[].tags: {a: b}
    capabilities[].name: other
    capabilities[].type: ACK
    capabilities[].attachPolicyARNs: *others
    capabilities[].attachPolicy: *document
    capabilities[].permissionsBoundary: *boundary
    capabilities[].tags: {a: b}
    capabilities[].accessPolicies[].policyARN: *edit
    capabilities[].accessPolicies[].accessScope: {type: cluster}
    capabilities[].accessPolicies[].accessScope.namespaces: [other]
    capabilities[1].roleArn: ((Two))
    capabilities[1].configuration.argocd.namespace: other
    capabilities[1].configuration.argocd.awsIdc.idcInstanceArn: "arn:aws:sso:::instance/ssoins-2222222222222222"
    capabilities[1].configuration.argocd.awsIdc.idcRegion: us-east-1
    capabilities[1].configuration.argocd.networkAccess.vpceIds: [vpce-0123456789abcdef0]
    capabilities[1].configuration.argocd.rbacRoleMappings[].role: VIEWER
    capabilities[1].configuration.argocd.rbacRoleMappings[].identities[].id: other
    capabilities[1].configuration.argocd.rbacRoleMappings[].identities[].type: SSO_GROUP
