# An AKS cluster in a resource group that exists, with its state in a storage account.
apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: billing}
spec:
  version: "1.34"
  location: westeurope
  aks: {resourceGroup: billing}
  labels: {team: finance}
  nodePools:
    # The first pool of a new cluster is its system pool.
    - {name: system, machineType: Standard_D4s_v5, minSize: 2, maxSize: 2}
    - {name: apps, machineType: Standard_D8s_v5, minSize: 1, maxSize: 6, zones: ["1", "2", "3"]}
  backend:
    type: azurerm
    config: {storage_account_name: mystate, container_name: clusters, key: billing, use_azuread_auth: true}
