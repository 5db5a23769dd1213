# Your own root module. `address` and `importID` let keelctl find the cluster without a state.
apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: edge}
spec:
  module:
    source: git::https://git.example.com/platform/clusters.git//gke?ref=v3.1.0
    variables: {project: my-project, zone: europe-west3-a}
    address: google_container_cluster.main
    importID: projects/my-project/locations/europe-west3-a/clusters/edge
