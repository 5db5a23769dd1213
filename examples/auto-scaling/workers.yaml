apiVersion: keelctl/v1alpha1
kind: AutoScalingGroup
metadata:
  name: workers
spec:
  minSize: 2
  maxSize: 9
  subnets: [subnet-0123456789abcdef0] # the output of base.template.yaml, or your own
  launchTemplate: {name: workers}
  mixedInstancesPolicy:
    instanceTypes: [m6i.large, m5.large]
    onDemandBaseCapacity: 1
    onDemandPercentageAboveBaseCapacity: 0
    spotAllocationStrategy: price-capacity-optimized
  capacityRebalance: true
  metrics: [GroupInServiceInstances]
  suspendProcesses: [AZRebalance]
  tags: {team: data}
