apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: copy}
spec:
  backend: {type: local, config: {path: "remote.tfstate"}}
  module:
    source: ./mod
    address: terraform_data.cluster
    variables:
      note: '${file("/etc/hostname")} "%{if}'
      admin: s3cr3t-one
