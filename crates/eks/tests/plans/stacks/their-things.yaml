# One of each thing that eksctl's examples and the node groups' fields refer to, in any region.
Parameters:
  Al2: {Type: "AWS::SSM::Parameter::Value<String>", Default: /aws/service/eks/optimized-ami/1.32/amazon-linux-2/recommended/image_id}
  Al2023: {Type: "AWS::SSM::Parameter::Value<String>", Default: /aws/service/eks/optimized-ami/1.33/amazon-linux-2023/x86_64/standard/recommended/image_id}
  Windows: {Type: "AWS::SSM::Parameter::Value<String>", Default: /aws/service/ami-windows-latest/Windows_Server-2022-English-Full-EKS_Optimized-1.34/image_id}
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 192.168.0.0/16, EnableDnsHostnames: true}}
  Gateway: {Type: AWS::EC2::InternetGateway}
  Attachment: {Type: AWS::EC2::VPCGatewayAttachment, Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Gateway}}
  PublicA: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: !Sub "${AWS::Region}a", CidrBlock: 192.168.32.0/19, MapPublicIpOnLaunch: true}}
  PublicB: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: !Sub "${AWS::Region}b", CidrBlock: 192.168.96.0/19, MapPublicIpOnLaunch: true}}
  PublicC: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: !Sub "${AWS::Region}c", CidrBlock: 192.168.192.0/19, MapPublicIpOnLaunch: true}}
  PrivateA: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: !Sub "${AWS::Region}a", CidrBlock: 192.168.128.0/19}}
  PrivateB: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: !Sub "${AWS::Region}b", CidrBlock: 192.168.64.0/19}}
  PrivateC: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, AvailabilityZone: !Sub "${AWS::Region}c", CidrBlock: 192.168.0.0/19}}
  Address: {Type: AWS::EC2::EIP}
  Nat: {Type: AWS::EC2::NatGateway, DependsOn: Attachment, Properties: {SubnetId: !Ref PublicA, AllocationId: !GetAtt Address.AllocationId}}
  Public: {Type: AWS::EC2::RouteTable, Properties: {VpcId: !Ref Vpc}}
  Private: {Type: AWS::EC2::RouteTable, Properties: {VpcId: !Ref Vpc}}
  PublicRoute: {Type: AWS::EC2::Route, DependsOn: Attachment, Properties: {RouteTableId: !Ref Public, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref Gateway}}
  PrivateRoute: {Type: AWS::EC2::Route, Properties: {RouteTableId: !Ref Private, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref Nat}}
  RoutesOfPublicA: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PublicA, RouteTableId: !Ref Public}}
  RoutesOfPublicB: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PublicB, RouteTableId: !Ref Public}}
  RoutesOfPublicC: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PublicC, RouteTableId: !Ref Public}}
  RoutesOfPrivateA: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PrivateA, RouteTableId: !Ref Private}}
  RoutesOfPrivateB: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PrivateB, RouteTableId: !Ref Private}}
  RoutesOfPrivateC: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {SubnetId: !Ref PrivateC, RouteTableId: !Ref Private}}
  One: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: !Ref Vpc, GroupDescription: one}}
  Two: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: !Ref Vpc, GroupDescription: two}}
  Transit: {Type: AWS::EC2::TransitGateway}
  Balancer:
    Type: AWS::ElasticLoadBalancing::LoadBalancer
    Properties: {Subnets: [!Ref PublicA], Listeners: [{LoadBalancerPort: "80", InstancePort: "80", Protocol: HTTP}]}
  Targets: {Type: AWS::ElasticLoadBalancingV2::TargetGroup, Properties: {VpcId: !Ref Vpc, Port: 80, Protocol: HTTP}}
  Placement: {Type: AWS::EC2::PlacementGroup, Properties: {Strategy: spread}}
  Launch: {Type: AWS::EC2::LaunchTemplate, Properties: {LaunchTemplateData: {InstanceType: m5.large}}}
  OtherLaunch: {Type: AWS::EC2::LaunchTemplate, Properties: {LaunchTemplateData: {InstanceType: c5.large}}}
  KeyPair: {Type: AWS::EC2::KeyPair, Properties: {KeyName: theirs}}
  Key: {Type: AWS::KMS::Key}
  Policy: &policy
    Type: AWS::IAM::ManagedPolicy
    Properties: {PolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: "*", Resource: "*"}]}}
  OtherPolicy: *policy
  Role: &role
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: [ec2.amazonaws.com, pods.eks.amazonaws.com]}}]
      ManagedPolicyArns:
        - arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy
        - arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
  OtherRole: *role
  ThirdRole: *role
  Profile: {Type: AWS::IAM::InstanceProfile, Properties: {Roles: [!Ref ThirdRole]}}
Outputs:
  Al2: {Value: !Ref Al2}
  Al2023: {Value: !Ref Al2023}
  Windows: {Value: !Ref Windows}
  Vpc: {Value: !Ref Vpc}
  PublicA: {Value: !Ref PublicA}
  PublicB: {Value: !Ref PublicB}
  PublicC: {Value: !Ref PublicC}
  PrivateA: {Value: !Ref PrivateA}
  PrivateB: {Value: !Ref PrivateB}
  PrivateC: {Value: !Ref PrivateC}
  Subnets:
    Value: !Sub "{public: {a: {id: ${PublicA}}, b: {id: ${PublicB}}, c: {id: ${PublicC}}}, private: {pa: {id: ${PrivateA}}, pb: {id: ${PrivateB}}, pc: {id: ${PrivateC}}}}"
  One: {Value: !Ref One}
  Two: {Value: !Ref Two}
  Transit: {Value: !Ref Transit}
  Balancer: {Value: !Ref Balancer}
  Targets: {Value: !Ref Targets}
  Placement: {Value: !Ref Placement}
  Launch: {Value: !Ref Launch}
  OtherLaunch: {Value: !Ref OtherLaunch}
  Key: {Value: !GetAtt Key.Arn}
  Policy: {Value: !Ref Policy}
  OtherPolicy: {Value: !Ref OtherPolicy}
  Role: {Value: !GetAtt Role.Arn}
  OtherRole: {Value: !GetAtt OtherRole.Arn}
  ThirdRole: {Value: !GetAtt ThirdRole.Arn}
  Profile: {Value: !GetAtt Profile.Arn}
