# The roles `a` and `b`, which any of EKS's services may assume, and a role and profile for nodes.
Resources:
  A:
    Type: AWS::IAM::Role
    Properties:
      RoleName: a
      AssumeRolePolicyDocument: &trust
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              Service: [pods.eks.amazonaws.com, capabilities.eks.amazonaws.com, eks-fargate-pods.amazonaws.com]
  B: {Type: AWS::IAM::Role, Properties: {RoleName: b, AssumeRolePolicyDocument: *trust}}
  Nodes:
    Type: AWS::IAM::Role
    Properties:
      RoleName: nodes
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}]
      ManagedPolicyArns:
        - arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy
        - arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
  Profile: {Type: AWS::IAM::InstanceProfile, Properties: {InstanceProfileName: nodes, Roles: [!Ref Nodes]}}
Outputs:
  A: {Value: !GetAtt A.Arn}
