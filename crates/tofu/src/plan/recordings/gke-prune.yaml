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
  - {name: batch, machineType: e2-small, minSize: 2, maxSize: 2, spot: true, labels: {kind: batch}, taints: [{key: batch, value: only, effect: NoSchedule}]}
