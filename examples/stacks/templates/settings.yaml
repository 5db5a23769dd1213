AWSTemplateFormatVersion: "2010-09-09"
Description: Tells the application where its queue is

Parameters:
  QueueUrl:
    Type: String

Resources:
  QueueSetting:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /orders/queue-url
      Type: String
      Value: !Ref QueueUrl
