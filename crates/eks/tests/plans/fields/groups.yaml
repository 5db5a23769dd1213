# Each field gets a group of its own, of each kind that has the field, made from `base`.
# `((Name))` stands for an output of ../stacks/their-things.yaml.
- fields:
    instanceType: m6i.large
    instanceTypes: [m5.large, m6i.large]
    spot: true
    ebsOptimized: true
    enableDetailedMonitoring: true
    enclaveEnabled: true
    instanceName: named
    instancePrefix: before
    amiFamily: Bottlerocket
    releaseVersion: 1.34.4-20261015
    preBootstrapCommands: ["echo ${HOME}"]
    overrideBootstrapCommand: "{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {kubelet: {config: {maxPods: 9}}}}"
    kubeletExtraConfig: {kubeReserved: {cpu: 300m}}
    maxPodsPerNode: 20
    clusterDNS: 169.254.20.10
    minSize: 0
    maxSize: 3
    desiredCapacity: 2
    updateConfig.maxUnavailable: 2
    updateConfig.maxUnavailablePercentage: 50
    nodeRepairConfig.enabled: true
    maxInstanceLifetime: 86400
    asgSuspendProcesses: [AZRebalance]
    asgMetricsCollection[].metrics: [GroupMinSize]
    propagateASGTags: true
    classicLoadBalancerNames: [((Balancer))]
    targetGroupARNs: [((Targets))]
    privateNetworking: true
    availabilityZones: [us-west-2b]
    subnets: [((PublicC))]
    placement.groupName: ((Placement))
    securityGroups.attachIDs: [((One))]
    volumeName: /dev/xvdz
    volumeSize: 100
    volumeType: gp2
    volumeIOPS: 4000
    volumeThroughput: 200
    volumeEncrypted: true
    labels: {a: b}
    tags: {a: b}
    ssh.allow: true
    ssh.publicKey: ((PublicKey))
    ssh.publicKeyName: theirs
    ssh.publicKeyPath: ~/.ssh/id_rsa.pub
    disableIMDSv1: false
    disablePodIMDS: true
    capacityReservation.capacityReservationPreference: none
    capacityReservation.capacityReservationTarget.capacityReservationID: cr-0123456789abcdef0
    capacityReservation.capacityReservationTarget.capacityReservationResourceGroupARN: "arn:aws:resource-groups:us-west-2:123456789012:group/a"
    iam.attachPolicyARNs:
      - "arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy"
      - "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"
      - "arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly"
      - ((Policy))
    iam.attachPolicy: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: "s3:GetObject", Resource: "*"}]}
    iam.instanceRolePermissionsBoundary: ((Policy))
    iam.instanceRoleName: named
    iam.instanceRoleARN: ((Role))
    iam.withAddonPolicies.albIngress: true
    iam.withAddonPolicies.appMesh: true
    iam.withAddonPolicies.appMeshPreview: true
    iam.withAddonPolicies.autoScaler: true
    iam.withAddonPolicies.awsLoadBalancerController: true
    iam.withAddonPolicies.certManager: true
    iam.withAddonPolicies.cloudWatch: true
    iam.withAddonPolicies.ebs: true
    iam.withAddonPolicies.efs: true
    iam.withAddonPolicies.externalDNS: true
    iam.withAddonPolicies.fsx: true
    iam.withAddonPolicies.imageBuilder: true
    iam.withAddonPolicies.xRay: true
- only: nodeGroups
  fields:
    iam.instanceProfileARN: ((Profile))
    securityGroups.withLocal: false
    securityGroups.withShared: false
- base: {amiFamily: AmazonLinux2023}
  fields: {ami: ((Al2023))}
- base: {instanceType: t3.large}
  fields: {cpuCredits: unlimited}
- base: {instanceType: c5n.18xlarge, availabilityZones: [us-west-2a], privateNetworking: true}
  fields: {efaEnabled: true}
- base: {capacityReservation: {capacityReservationTarget: {capacityReservationID: cr-0123456789abcdef0}}}
  fields: {instanceMarketOptions.marketType: capacity-block}
- base: {volumeEncrypted: true}
  fields: {volumeKmsKeyID: ((Key))}
- base: {ssh: {publicKeyName: theirs}}
  fields: {ssh.sourceSecurityGroupIds: [((Two))]}
- base: {amiFamily: Bottlerocket}
  fields:
    bottlerocket.enableAdminContainer: true
    bottlerocket.settings: {motd: hello}
- base: {taints: [{key: a, value: b, effect: PreferNoSchedule}]}
  fields:
    taints[].key: c
    taints[].value: c
    taints[].effect: NoSchedule
- base: {additionalVolumes: [{volumeName: /dev/sdf, volumeEncrypted: true}]}
  fields:
    additionalVolumes[].volumeName: /dev/sdg
    additionalVolumes[].volumeSize: 100
    additionalVolumes[].volumeType: gp2
    additionalVolumes[].volumeIOPS: 4000
    additionalVolumes[].volumeThroughput: 200
    additionalVolumes[].volumeEncrypted: false
    additionalVolumes[].volumeKmsKeyID: ((Key))
    additionalVolumes[].snapshotID: snap-0123456789abcdef0
- base: {instanceSelector: {vCPUs: 4, memory: 16GiB, allow: "^(m5|m6g|g5|inf2)[.]"}}
  fields:
    instanceSelector.cpuArchitecture: arm64
    instanceSelector.gpus: 1
    instanceSelector.neuron_devices: 1
    instanceSelector.allow: ^m6i
- base: {instanceSelector: {vCPUs: 2, allow: "^(m5|c5)[.]"}}
  fields:
    instanceSelector.vCPUs: 4
- base: {instanceSelector: {vCPUs: 2, memory: 8GiB, allow: "^(m5|c5)[.]"}}
  fields:
    instanceSelector.memory: 4GiB
- base: {instanceSelector: {vCPUs: 2, allow: "^(m5|c5)[.]", deny: ^c5}}
  fields:
    instanceSelector.deny: ^m5
- base: {instancesDistribution: {instanceTypes: [m5.large], onDemandPercentageAboveBaseCapacity: 50}}
  fields:
    instancesDistribution.instanceTypes: [m6i.large, m6a.large]
    instancesDistribution.maxPrice: 0.5
    instancesDistribution.onDemandBaseCapacity: 1
    instancesDistribution.onDemandPercentageAboveBaseCapacity: 0
    instancesDistribution.spotAllocationStrategy: capacity-optimized
    instancesDistribution.spotInstancePools: 5
    instancesDistribution.capacityRebalance: true
- base: {launchTemplate: {id: ((Launch)), version: "1"}}
  fields:
    launchTemplate.id: ((OtherLaunch))
    launchTemplate.version: "2"
- base: {nodeRepairConfig: {enabled: true}}
  fields:
    nodeRepairConfig.maxUnhealthyNodeThresholdCount: 2
    nodeRepairConfig.maxUnhealthyNodeThresholdPercentage: 20
    nodeRepairConfig.maxParallelNodesRepairedCount: 2
    nodeRepairConfig.maxParallelNodesRepairedPercentage: 20
- base:
    nodeRepairConfig:
      enabled: true
      nodeRepairConfigOverrides:
        - {nodeMonitoringCondition: NetworkNotReady, nodeUnhealthyReason: InterfaceNotUp, minRepairWaitTimeMins: 10, repairAction: Reboot}
  fields:
    nodeRepairConfig.nodeRepairConfigOverrides[].nodeMonitoringCondition: KernelNotReady
    nodeRepairConfig.nodeRepairConfigOverrides[].nodeUnhealthyReason: SoftLockup
    nodeRepairConfig.nodeRepairConfigOverrides[].minRepairWaitTimeMins: 20
    nodeRepairConfig.nodeRepairConfigOverrides[].repairAction: Replace
- only: managedNodeGroups
  fields: {updateConfig.updateStrategy: MINIMAL}
