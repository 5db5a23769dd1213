# What the planner tests start from: a Shoot that keelctl made, and that Gardener and others added to.
metadata:
  name: demo
  namespace: garden-dev
  uid: 0b1c
  generation: 2
  labels: {keelctl-managed: v1, team: data, cost: "42"}
  annotations:
    gardener.cloud/created-by: me
    keelctl/applied-v1: '{"labels":["team"],"workers":{"batch":{"labels":[],"taints":[]},"main":{"labels":["a"],"taints":[]}},"infrastructureConfig":null,"controlPlaneConfig":null}'
spec:
  region: eu-west-1
  purpose: production
  cloudProfile: {name: aws}
  credentialsBindingName: aws
  kubernetes: {version: 1.34.2}
  networking: {type: calico, pods: 100.96.0.0/11}
  provider:
    type: aws
    infrastructureConfig: {enableECRAccess: true}
    workers:
      - name: main
        machine: {type: m6i.large, image: {name: gardenlinux}}
        minimum: 2
        maximum: 3
        labels: {a: b, theirs: "1"}
      - {name: batch, machine: {type: m6i.large}, minimum: 1, maximum: 2}
status:
  observedGeneration: 2
  lastOperation: {type: Reconcile, state: Succeeded}
