apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  version: "1.34"
  location: westeurope
  aks: {resourceGroup: rg}
  labels: {team: "${1 + 1} %{if}"}
  nodePools:
  - {name: apps, machineType: Standard_D8s_v5, minSize: 1, maxSize: 3}
