apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  module: {source: ./mod, variables: {pools: [old], spot: true}}
