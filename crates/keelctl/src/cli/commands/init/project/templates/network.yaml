Description: A VPC with a private subnet for nodes, and a public one for load balancers, in each zone.
Parameters:
  Cluster:
    Type: String
  Cidr:
    Type: String
    Description: A /16. The private subnets take a /18 each, and the public ones share the last.
  NatPerZone:
    Type: String
    AllowedValues: ["true", "false"]
    Description: Whether each zone has its own NAT gateway, so that the others outlast its failure.
Conditions:
  HasNatPerZone: !Equals [!Ref NatPerZone, "true"]
Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: !Ref Cidr
      EnableDnsHostnames: true
      EnableDnsSupport: true
      Tags: [{Key: Name, Value: !Ref Cluster}]
  Gateway:
    Type: AWS::EC2::InternetGateway
  Attachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Gateway}
  PublicRoutes:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}
  PublicRoute:
    Type: AWS::EC2::Route
    DependsOn: Attachment
    Properties:
      RouteTableId: !Ref PublicRoutes
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: !Ref Gateway
#<zone>

  Public@Zone@:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [@index@, !GetAZs ""]
      CidrBlock: !Select [@public@, !Cidr [!Ref Cidr, 16, 12]]
      Tags: [{Key: kubernetes.io/role/elb, Value: "1"}]
  PublicAssociation@Zone@:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref Public@Zone@, RouteTableId: !Ref PublicRoutes}
  NatAddress@Zone@:
    Type: AWS::EC2::EIP
@condition@    DependsOn: Attachment
    Properties: {Domain: vpc}
  Nat@Zone@:
    Type: AWS::EC2::NatGateway
@condition@    Properties: {SubnetId: !Ref Public@Zone@, AllocationId: !GetAtt NatAddress@Zone@.AllocationId}
  Private@Zone@:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [@index@, !GetAZs ""]
      CidrBlock: !Select [@index@, !Cidr [!Ref Cidr, 4, 14]]
      Tags:
        - {Key: kubernetes.io/role/internal-elb, Value: "1"}
        - {Key: karpenter.sh/discovery, Value: !Ref Cluster}
  PrivateRoutes@Zone@:
    Type: AWS::EC2::RouteTable
    Properties: {VpcId: !Ref Vpc}
  PrivateRoute@Zone@:
    Type: AWS::EC2::Route
    Properties:
      RouteTableId: !Ref PrivateRoutes@Zone@
      DestinationCidrBlock: 0.0.0.0/0
      NatGatewayId: @nat@
  PrivateAssociation@Zone@:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: {SubnetId: !Ref Private@Zone@, RouteTableId: !Ref PrivateRoutes@Zone@}
#</zone>
Outputs:
  VpcId:
    Value: !Ref Vpc
#<zone>
  Private@Zone@:
    Value: !Ref Private@Zone@
#</zone>
