AWSTemplateFormatVersion: "2010-09-09"
Description: A queue of orders

Parameters:
  VisibilityTimeout:
    Type: Number
    Default: 30

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: orders
      MessageRetentionPeriod: 345600
      VisibilityTimeout: !Ref VisibilityTimeout

Outputs:
  QueueUrl:
    Value: !Ref Queue
