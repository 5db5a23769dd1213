  version: "1.35"
  tags: {team: data, old: x}
availabilityZones: [us-west-2b, us-west-2a]
localZones: [us-west-2-lax-1a]
vpc:
  cidr: 10.10.0.0/16
  clusterEndpoints: {publicAccess: true, privateAccess: true}
  publicAccessCIDRs: [127.0.0.0/8, 203.0.113.0/24]
  extraCIDRs: [10.9.0.0/16]
  controlPlaneEgressMode: CUSTOMER_ROUTED
remoteNetworkConfig:
  vpcGatewayID: ((Transit))
  remoteNodeNetworks: [{cidrs: [10.80.0.0/24]}]
  remotePodNetworks: [{cidrs: [10.81.0.0/24]}]
secretsEncryption: {keyARN: ((Key))}
autoModeConfig: {enabled: true}
zonalShiftConfig: {enabled: true}
controlPlaneScalingConfig: {tier: tier-xl}
kubeAPIServerConfig: {eventTTL: 30m, serviceNodePortRange: {minPort: 20000}}
kubeSchedulerConfig: {nodeResourcesFit: {scoringStrategy: {type: MostAllocated}}}
cloudWatch: {clusterLogging: {enableTypes: [api, audit], logRetentionInDays: 7}}
upgradePolicy: {supportType: STANDARD}
iam: {serviceRolePermissionsBoundary: AWS/PowerUserAccess}
