# A cluster stack in the shape that eksctl gave them before managed groups, Fargate and access entries.
Description: EKS cluster [an old layout]
Resources:
  VPC:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: 192.168.0.0/16, EnableDnsSupport: true, EnableDnsHostnames: true}
  InternetGateway: {Type: AWS::EC2::InternetGateway}
  VPCGatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref VPC, InternetGatewayId: !Ref InternetGateway}
  PublicRouteTable: {Type: AWS::EC2::RouteTable, Properties: {VpcId: !Ref VPC}}
  PublicSubnetRoute:
    Type: AWS::EC2::Route
    DependsOn: VPCGatewayAttachment
    Properties: {RouteTableId: !Ref PublicRouteTable, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref InternetGateway}
  NATIP: {Type: AWS::EC2::EIP, Properties: {Domain: vpc}}
  NATGateway:
    Type: AWS::EC2::NatGateway
    DependsOn: VPCGatewayAttachment
    Properties: {SubnetId: !Ref SubnetPublicUSWEST2B, AllocationId: !GetAtt NATIP.AllocationId}
  PrivateRouteTable: {Type: AWS::EC2::RouteTable, Properties: {VpcId: !Ref VPC}}
  PrivateSubnetRoute:
    Type: AWS::EC2::Route
    Properties: {RouteTableId: !Ref PrivateRouteTable, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref NATGateway}
  SubnetPublicUSWEST2B:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref VPC, AvailabilityZone: us-west-2b, CidrBlock: 192.168.0.0/19}
  RouteTableAssociationPublicUSWEST2B:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref SubnetPublicUSWEST2B, RouteTableId: !Ref PublicRouteTable}
  SubnetPublicUSWEST2A:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref VPC, AvailabilityZone: us-west-2a, CidrBlock: 192.168.32.0/19}
  RouteTableAssociationPublicUSWEST2A:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref SubnetPublicUSWEST2A, RouteTableId: !Ref PublicRouteTable}
  SubnetPrivateUSWEST2B:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref VPC, AvailabilityZone: us-west-2b, CidrBlock: 192.168.64.0/19}
  RouteTableAssociationPrivateUSWEST2B:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref SubnetPrivateUSWEST2B, RouteTableId: !Ref PrivateRouteTable}
  SubnetPrivateUSWEST2A:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref VPC, AvailabilityZone: us-west-2a, CidrBlock: 192.168.96.0/19}
  RouteTableAssociationPrivateUSWEST2A:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref SubnetPrivateUSWEST2A, RouteTableId: !Ref PrivateRouteTable}
  ControlPlaneSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties: {VpcId: !Ref VPC, GroupDescription: control plane}
  ClusterSharedNodeSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties: {VpcId: !Ref VPC, GroupDescription: all nodes}
  IngressInterNodeGroupSG:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref ClusterSharedNodeSecurityGroup
      SourceSecurityGroupId: !Ref ClusterSharedNodeSecurityGroup
      IpProtocol: "-1"
      FromPort: 0
      ToPort: 65535
  ServiceRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: ["sts:AssumeRole"], Principal: {Service: [eks.amazonaws.com]}}]
      ManagedPolicyArns:
        - arn:aws:iam::aws:policy/AmazonEKSServicePolicy
        - arn:aws:iam::aws:policy/AmazonEKSClusterPolicy
  AddedByHand: {Type: AWS::SNS::Topic}
  ControlPlane:
    Type: AWS::EKS::Cluster
    Properties:
      Name: shop
      Version: "1.34"
      RoleArn: !GetAtt ServiceRole.Arn
      ResourcesVpcConfig:
        SecurityGroupIds: [!Ref ControlPlaneSecurityGroup]
        SubnetIds: [!Ref SubnetPublicUSWEST2A, !Ref SubnetPublicUSWEST2B, !Ref SubnetPrivateUSWEST2B, !Ref SubnetPrivateUSWEST2A]
Outputs:
  CertificateAuthorityData: {Value: !GetAtt ControlPlane.CertificateAuthorityData}
  ClusterStackName: {Value: !Ref "AWS::StackName"}
  ARN:
    Value: !GetAtt ControlPlane.Arn
    Export: {Name: !Sub "${AWS::StackName}::ARN"}
  Endpoint:
    Value: !GetAtt ControlPlane.Endpoint
    Export: {Name: !Sub "${AWS::StackName}::Endpoint"}
  VPC:
    Value: !Ref VPC
    Export: {Name: !Sub "${AWS::StackName}::VPC"}
  SecurityGroup:
    Value: !Ref ControlPlaneSecurityGroup
    Export: {Name: !Sub "${AWS::StackName}::SecurityGroup"}
  SharedNodeSecurityGroup:
    Value: !Ref ClusterSharedNodeSecurityGroup
    Export: {Name: !Sub "${AWS::StackName}::SharedNodeSecurityGroup"}
  SubnetsPublic:
    Value: !Join [",", [!Ref SubnetPublicUSWEST2A, !Ref SubnetPublicUSWEST2B]]
    Export: {Name: !Sub "${AWS::StackName}::SubnetsPublic"}
  SubnetsPrivate:
    Value: !Join [",", [!Ref SubnetPrivateUSWEST2A, !Ref SubnetPrivateUSWEST2B]]
    Export: {Name: !Sub "${AWS::StackName}::SubnetsPrivate"}
