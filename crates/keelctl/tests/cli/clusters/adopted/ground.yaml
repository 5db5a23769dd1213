# What another tool's cluster stands on. The control plane's subnets have no way out.
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.20.0.0/16, EnableDnsHostnames: true}}
  Gateway: {Type: AWS::EC2::InternetGateway}
  Attachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Gateway}
  PublicA:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2a, CidrBlock: 10.20.0.0/24, MapPublicIpOnLaunch: true}
  PrivateA: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2a, CidrBlock: 10.20.2.0/24}}
  PrivateB: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2b, CidrBlock: 10.20.3.0/24}}
  IntraA: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2a, CidrBlock: 10.20.4.0/24}}
  IntraB: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2b, CidrBlock: 10.20.5.0/24}}
  Address: {Type: AWS::EC2::EIP}
  Nat:
    Type: AWS::EC2::NatGateway
    DependsOn: Attachment
    Properties: {SubnetId: !Ref PublicA, AllocationId: !GetAtt Address.AllocationId}
  Public: {Type: AWS::EC2::RouteTable, Properties: {VpcId: !Ref Vpc}}
  Private: {Type: AWS::EC2::RouteTable, Properties: {VpcId: !Ref Vpc}}
  PublicRoute:
    Type: AWS::EC2::Route
    DependsOn: Attachment
    Properties: {RouteTableId: !Ref Public, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref Gateway}
  PrivateRoute:
    Type: AWS::EC2::Route
    Properties: {RouteTableId: !Ref Private, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref Nat}
  RoutesOfPublicA: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PublicA, RouteTableId: !Ref Public}}
  RoutesOfPrivateA: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PrivateA, RouteTableId: !Ref Private}}
  RoutesOfPrivateB: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PrivateB, RouteTableId: !Ref Private}}
  OfNodes: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: !Ref Vpc, GroupDescription: nodes}}
  OfCluster:
    Type: AWS::EC2::SecurityGroup
    Properties:
      VpcId: !Ref Vpc
      GroupDescription: cluster
      SecurityGroupIngress: [{IpProtocol: tcp, FromPort: 443, ToPort: 443, SourceSecurityGroupId: !Ref OfNodes}]
  Key: {Type: AWS::KMS::Key}
  ClusterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: eks.amazonaws.com}}]
      ManagedPolicyArns: [arn:aws:iam::aws:policy/AmazonEKSClusterPolicy]
  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}]
      ManagedPolicyArns:
        - arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy
        - arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryReadOnly
  AppRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /team/
      AssumeRolePolicyDocument:
        Statement:
          - Effect: Allow
            Action: ["sts:AssumeRole", "sts:TagSession"]
            Principal: {Service: [pods.eks.amazonaws.com, eks-fargate-pods.amazonaws.com]}
Outputs:
  Vpc: {Value: !Ref Vpc}
  PublicA: {Value: !Ref PublicA}
  PrivateA: {Value: !Ref PrivateA}
  PrivateB: {Value: !Ref PrivateB}
  IntraA: {Value: !Ref IntraA}
  IntraB: {Value: !Ref IntraB}
  OfNodes: {Value: !Ref OfNodes}
  OfCluster: {Value: !Ref OfCluster}
  Key: {Value: !GetAtt Key.Arn}
  ClusterRole: {Value: !GetAtt ClusterRole.Arn}
  NodeRole: {Value: !GetAtt NodeRole.Arn}
  AppRole: {Value: !GetAtt AppRole.Arn}
