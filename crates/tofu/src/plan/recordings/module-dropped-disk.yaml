apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  module:
    source: ./mod
    address: terraform_data.cluster
    variables:
      note: '${file("/etc/hostname")} "%{if}'
      admin: s3cr3t-one
      generation: 1
      pools: [a]
