apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  module: {source: ./mod, address: google_container_cluster.main, importID: projects/p1/locations/europe-west3-a/clusters/demo}
