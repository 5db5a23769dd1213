apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: eksctl-KarpenterNodeRole-${var.cluster}
  amiSelectorTerms:
    # Nodes follow each new image. To choose when, name one, such as al2023@v20250915.
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: ${var.cluster}
  securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: ${var.cluster}
  blockDeviceMappings:
    - deviceName: /dev/xvda
      ebs: {volumeSize: 80Gi, volumeType: gp3, encrypted: true}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: ${var.capacityTypes}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
  limits:
    cpu: ${var.cpuLimit}
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 5m
