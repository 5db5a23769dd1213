# A network that a user brings, with other things that a ClusterConfig can refer to.
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.20.0.0/16, EnableDnsHostnames: true}}
  Gateway: {Type: AWS::EC2::InternetGateway}
  Attachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Gateway}
  PublicA:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2a, CidrBlock: 10.20.0.0/24, MapPublicIpOnLaunch: true}
  PublicB:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2b, CidrBlock: 10.20.1.0/24}
  PrivateA:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2a, CidrBlock: 10.20.2.0/24}
  PrivateB:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2b, CidrBlock: 10.20.3.0/24}
  PrivateC:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, AvailabilityZone: us-west-2c, CidrBlock: 10.20.4.0/24}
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
  RoutesOfPublicB: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PublicB, RouteTableId: !Ref Public}}
  RoutesOfPrivateA: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PrivateA, RouteTableId: !Ref Private}}
  RoutesOfPrivateB: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PrivateB, RouteTableId: !Ref Private}}
  One: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: !Ref Vpc, GroupDescription: one}}
  Two: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: !Ref Vpc, GroupDescription: two}}
  Transit: {Type: AWS::EC2::TransitGateway}
  Vpn: {Type: AWS::EC2::VPNGateway, Properties: {Type: ipsec.1}}
  Key: {Type: AWS::KMS::Key}
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: [eks.amazonaws.com]}}]
Outputs:
  Vpc: {Value: !Ref Vpc}
  PublicA: {Value: !Ref PublicA}
  PublicB: {Value: !Ref PublicB}
  PrivateA: {Value: !Ref PrivateA}
  PrivateB: {Value: !Ref PrivateB}
  PrivateC: {Value: !Ref PrivateC}
  One: {Value: !Ref One}
  Two: {Value: !Ref Two}
  Transit: {Value: !Ref Transit}
  Vpn: {Value: !Ref Vpn}
  Key: {Value: !GetAtt Key.Arn}
  Role: {Value: !GetAtt Role.Arn}
