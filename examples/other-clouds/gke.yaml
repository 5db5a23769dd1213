# A zonal GKE cluster. It needs tofu or terraform, and Google's application default credentials.
apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: shop}
spec:
  version: "1.34"
  location: europe-west3-a
  gke: {project: my-project}
  labels: {team: web}
  nodePools:
    - {name: main, machineType: e2-standard-4, minSize: 1, maxSize: 3, diskSizeGB: 100}
    - name: batch
      machineType: e2-standard-8
      minSize: 0
      maxSize: 10
      spot: true
      labels: {workload: batch}
      taints: [{key: batch, value: "true", effect: NoSchedule}]
