- name: own_vpc
  given:
    Resources:
      Key: {Type: AWS::KMS::Key}
      Role:
        Type: AWS::IAM::Role
        Properties:
          AssumeRolePolicyDocument:
            Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: [ssm.amazonaws.com]}}]
    Outputs:
      Role: {Value: {Fn::GetAtt: [Role, Arn]}}
      Key: {Value: {Fn::GetAtt: [Key, Arn]}}
  base:
    availabilityZones: [us-west-2a, us-west-2b]
    vpc: {clusterEndpoints: {privateAccess: true}}
    cloudWatch: {clusterLogging: {enableTypes: [audit]}}
    autoModeConfig: {enabled: true}
    remoteNetworkConfig:
      iam: {provider: IRA, caBundleCert: "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----"}
      remoteNodeNetworks: [{cidrs: [10.80.0.0/24]}]
    kubeSchedulerConfig: {nodeResourcesFit: {scoringStrategy: {resources: [{name: cpu, weight: 2}]}}}
    fargateProfiles: [{name: jobs, selectors: [{namespace: jobs}]}]
  fields:
    metadata.name: other
    metadata.version: "1.36"
    metadata.tags: {team: data}
    availabilityZones: [us-west-2a, us-west-2c]
    localZones: [us-west-2-lax-1a]
    vpc.id: vpc-0123
    vpc.cidr: 10.1.0.0/16
    vpc.autoAllocateIPv6: true
    vpc.hostnameType: resource-name
    vpc.nat.gateway: HighlyAvailable
    vpc.clusterEndpoints.publicAccess: false
    vpc.clusterEndpoints.privateAccess: false
    vpc.publicAccessCIDRs: [203.0.113.0/24]
    vpc.securityGroup: sg-0123
    vpc.sharedNodeSecurityGroup: sg-0123
    vpc.extraCIDRs: [10.9.0.0/16]
    vpc.controlPlaneEgressMode: CUSTOMER_ROUTED
    privateCluster.enabled: true
    kubernetesNetworkConfig.serviceIPv4CIDR: 172.20.0.0/16
    secretsEncryption.keyARN: ((Key))
    cloudWatch.clusterLogging.enableTypes: [api]
    cloudWatch.clusterLogging.logRetentionInDays: 7
    autoModeConfig.enabled: false
    autoModeConfig.nodePools: [system]
    autoModeConfig.nodeRoleARN: ((Role))
    autoModeConfig.permissionsBoundaryARN: arn:aws:iam::aws:policy/PowerUserAccess
    zonalShiftConfig.enabled: true
    deletionProtection: true
    controlPlaneScalingConfig.tier: tier-xl
    remoteNetworkConfig.vpcGatewayID: tgw-0123
    remoteNetworkConfig.remoteNodeNetworks[].cidrs: [10.82.0.0/24]
    remoteNetworkConfig.remotePodNetworks: [{cidrs: [10.81.0.0/24]}]
    remoteNetworkConfig.iam.roleARN: ((Role))
    remoteNetworkConfig.iam.caBundleCert: "-----BEGIN CERTIFICATE-----\nMIIC\n-----END CERTIFICATE-----"
    remoteNetworkConfig.iam: {provider: SSM}
    kubeAPIServerConfig.eventTTL: 30m
    kubeAPIServerConfig.serviceNodePortRange.minPort: 20000
    kubeAPIServerConfig.serviceNodePortRange.maxPort: 32000
    kubeSchedulerConfig.nodeResourcesFit.scoringStrategy.type: MostAllocated
    kubeSchedulerConfig.nodeResourcesFit.scoringStrategy.resources[].name: memory
    kubeSchedulerConfig.nodeResourcesFit.scoringStrategy.resources[].weight: 3
    kubeControllerManagerConfig.horizontalPodAutoscalerControllerConfig.horizontalPodAutoscalerSyncPeriod: 10s
    accessConfig.bootstrapClusterCreatorAdminPermissions: false
    accessConfig.authenticationMode: API
    iam.serviceRoleARN: ((Role))
    iam.serviceRolePermissionsBoundary: arn:aws:iam::aws:policy/PowerUserAccess
    iam.vpcResourceControllerPolicy: false
    iam.fargatePodExecutionRoleARN: ((Role))
    iam.fargatePodExecutionRolePermissionsBoundary: arn:aws:iam::aws:policy/PowerUserAccess

- name: their_vpc
  given:
    Resources:
      Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.20.0.0/16, EnableDnsHostnames: true}}
      A: {Type: AWS::EC2::Subnet, Properties: {VpcId: {Ref: Vpc}, AvailabilityZone: us-west-2a, CidrBlock: 10.20.0.0/24}}
      B: {Type: AWS::EC2::Subnet, Properties: {VpcId: {Ref: Vpc}, AvailabilityZone: us-west-2b, CidrBlock: 10.20.1.0/24}}
      C: {Type: AWS::EC2::Subnet, Properties: {VpcId: {Ref: Vpc}, AvailabilityZone: us-west-2a, CidrBlock: 10.20.2.0/24}}
      Table: {Type: AWS::EC2::RouteTable, Properties: {VpcId: {Ref: Vpc}}}
      RoutesOfA: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: {Ref: A}, RouteTableId: {Ref: Table}}}
      RoutesOfB: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: {Ref: B}, RouteTableId: {Ref: Table}}}
      Group: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: {Ref: Vpc}, GroupDescription: theirs}}
    Outputs: {A: {Value: {Ref: A}}, B: {Value: {Ref: B}}, C: {Value: {Ref: C}}, Group: {Value: {Ref: Group}}}
  base:
    metadata: {version: "1.35"}
    privateCluster: {enabled: true}
    vpc:
      sharedNodeSecurityGroup: ((Group))
      subnets:
        private: {a: {id: ((A))}, b: {id: ((B))}}
        public: {c: {id: ((C))}}
  fields:
    upgradePolicy.supportType: STANDARD
    vpc.subnets.private: {a: {id: ((A))}}
    vpc.subnets.public: {a: {id: ((B))}}
    vpc.manageSharedNodeSecurityGroupRules: false
    vpc.controlPlaneSubnetIDs: [((B)), ((C))]
    vpc.controlPlaneOnPrivateSubnets: true
    vpc.controlPlaneSecurityGroupIDs: [((Group))]
    privateCluster.skipEndpointCreation: true
    privateCluster.additionalEndpointServices: [logs]
    kubernetesNetworkConfig.ipFamily: IPv6

- name: ipv6
  base:
    kubernetesNetworkConfig: {ipFamily: IPv6}
    vpc: {ipv6Cidr: "2001:db8:7::/56", ipv6Pool: ipv6pool-ec2-1}
  fields:
    vpc.ipv6Cidr: "2001:db8:8::/56"
    vpc.ipv6Pool: ipv6pool-ec2-2
    vpc.extraIPv6CIDRs: ["2001:db8:9::/48"]
    kubernetesNetworkConfig.serviceIPv6CIDR: "fd00::/108"
