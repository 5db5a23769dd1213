apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  version: "1.34"
  location: europe-west3-a
  gke: {project: p1}
  labels: {team: data}
  nodePools:
  - {name: main, machineType: e2-standard-4, minSize: 1, maxSize: 3, diskSizeGB: 100}
  network: {name: default}
