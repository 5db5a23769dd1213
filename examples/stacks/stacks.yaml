# Two stacks. The second takes an output of the first, which also orders them.
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata:
  name: orders-queue
spec:
  region: us-west-2
  templatePath: templates/queue.yaml
  stackParameters:
    - key: VisibilityTimeout
      value: "60"
  stackTags:
    - key: team
      value: orders
---
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata:
  name: orders-settings
spec:
  region: us-west-2
  templatePath: templates/settings.yaml
  stackParameters:
    - key: QueueUrl
      valueFrom:
        stackOutput: {stackName: orders-queue, outputKey: QueueUrl}
