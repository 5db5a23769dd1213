Description: A role for the service account shop/orders of one cluster.
Parameters:
  Issuer:
    Type: String
    Description: The URL of the cluster's OIDC issuer.
Resources:
  Orders:
    Type: AWS::IAM::Role
    Properties:
      # A key cannot hold a function, so the policy is text.
      AssumeRolePolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${Host}"},
            "Condition": {"StringEquals": {
              "${Host}:aud": "sts.amazonaws.com",
              "${Host}:sub": "system:serviceaccount:shop:orders"
            }}
          }]}
        - Host: !Select [1, !Split ["//", !Ref Issuer]]
Outputs:
  OrdersRole:
    Value: !GetAtt Orders.Arn
