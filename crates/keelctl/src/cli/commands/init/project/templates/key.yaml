Description: The key that encrypts a cluster's secrets.
Resources:
  Key:
    Type: AWS::KMS::Key
    Properties:
      Description: !Ref AWS::StackName
      EnableKeyRotation: true
Outputs:
  Arn:
    Value: !GetAtt Key.Arn
