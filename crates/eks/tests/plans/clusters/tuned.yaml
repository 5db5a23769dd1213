  version: "1.32"
  tags: {team: data}
managedNodeGroups:
  - name: web
    instanceTypes: [c5.large, m5.large]
    spot: true
    minSize: 1
    desiredCapacity: 3
    maxSize: 4
    updateConfig: {maxUnavailablePercentage: 50}
    nodeRepairConfig: {enabled: true}
    propagateASGTags: true
    privateNetworking: true
    volumeSize: 120
    volumeEncrypted: true
    additionalVolumes: [{volumeName: /dev/sdf, volumeSize: 10}]
    labels: {role: web}
    taints: [{key: web, value: "no", effect: PreferNoSchedule}]
    tags: {cost: web}
    ssh: {publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g}
    iam: {withAddonPolicies: {cloudWatch: true, externalDNS: true}, instanceRolePermissionsBoundary: AWS/PowerUserAccess}
    preBootstrapCommands: ["echo done"]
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
    instanceName: workers
    kubeletExtraConfig: {evictionHard: {memory.available: 200Mi}}
    minSize: 1
    desiredCapacity: 2
    maxSize: 2
    maxInstanceLifetime: 86400
    asgSuspendProcesses: [AZRebalance]
    asgMetricsCollection: [{granularity: 1Minute, metrics: [GroupMinSize]}]
    labels: {role: own}
    iam: {withAddonPolicies: {autoScaler: true}, instanceRoleName: own-nodes}
  - name: mixed
    amiFamily: Ubuntu2404
    instancesDistribution:
      instanceTypes: [m5.large, m5a.large]
      onDemandPercentageAboveBaseCapacity: 50
      spotAllocationStrategy: capacity-optimized
      capacityRebalance: true
    minSize: 1
    maxSize: 2
