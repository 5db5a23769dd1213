  version: "1.35"
  tags: {team: data}
availabilityZones: [us-west-2a, us-west-2b]
localZones: [us-west-2-lax-1a]
addons: [{name: coredns}, {name: kube-proxy}, {name: metrics-server}, {name: vpc-cni}]
managedNodeGroups:
  - name: web
    instanceTypes: [c5.large, m5.large]
    spot: true
    minSize: 1
    desiredCapacity: 1
    maxSize: 4
    updateConfig: {maxUnavailablePercentage: 50}
    nodeRepairConfig: {enabled: true}
    propagateASGTags: true
    privateNetworking: true
    availabilityZones: [us-west-2b]
    volumeSize: 120
    volumeType: io2
    volumeIOPS: 400
    volumeEncrypted: true
    additionalVolumes: [{volumeName: /dev/sdf, volumeSize: 10}]
    labels: {role: web, version: "1.10"}
    taints: [{key: web, value: "no", effect: PreferNoSchedule}]
    tags: {cost: web}
    ssh: {allow: true, publicKey: ((Ssh))}
    iam:
      withAddonPolicies: {cloudWatch: true, externalDNS: true}
      instanceRolePermissionsBoundary: arn:aws:iam::aws:policy/PowerUserAccess
    preBootstrapCommands: ["echo 'a: b' > /tmp/c\n  echo \"# données\"", "echo done"]
    maxPodsPerNode: 50
    disablePodIMDS: true
  - name: rocket
    instanceSelector: {vCPUs: 2, memory: 4GiB, allow: "c5.*"}
    amiFamily: Bottlerocket
    bottlerocket: {settings: {motd: Hello}}
    minSize: 0
    maxSize: 1
nodeGroups:
  - name: own
    instanceType: t3.large
    cpuCredits: unlimited
    ebsOptimized: true
    enableDetailedMonitoring: true
    instanceName: workers
    kubeletExtraConfig: {evictionHard: {memory.available: 200Mi}}
    clusterDNS: 169.254.20.10
    minSize: 1
    maxSize: 1
    maxInstanceLifetime: 86400
    asgSuspendProcesses: [AZRebalance]
    asgMetricsCollection: [{granularity: 1Minute, metrics: [GroupMinSize]}]
    labels: {role: own}
    iam:
      attachPolicyARNs:
        - arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy
        - arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryReadOnly
      withAddonPolicies: {autoScaler: true}
      instanceRoleName: own-nodes
    disableIMDSv1: false
  - name: mixed
    amiFamily: Ubuntu2404
    instancesDistribution:
      instanceTypes: [m5.large, m5a.large]
      maxPrice: 0.05
      onDemandPercentageAboveBaseCapacity: 50
      spotAllocationStrategy: capacity-optimized
      capacityRebalance: true
    minSize: 0
    maxSize: 2
  - {name: near, instanceType: m5.large, localZones: [us-west-2-lax-1a], minSize: 0, maxSize: 1}
