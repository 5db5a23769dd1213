apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  version: "1.35"
  location: europe-west3-a
  gke: {project: p1}
  labels: {tier: gold}
  nodePools:
  - {name: main, machineType: e2-standard-4, minSize: 1, maxSize: 5, diskSizeGB: 100}
  - {name: batch, machineType: e2-small, minSize: 4, maxSize: 4, spot: true}
