# A Shoot on AWS. KUBECONFIG must lead to the garden.
apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: search}
spec:
  version: "1.34"
  location: eu-west-1
  network: {nodeCIDR: 10.250.0.0/16}
  gardener:
    project: dev
    provider: aws
    credentialsBinding: my-aws-account
    infrastructureConfig:
      apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
      kind: InfrastructureConfig
      networks:
        vpc: {cidr: 10.250.0.0/16}
        zones:
          - {name: eu-west-1a, workers: 10.250.0.0/19, public: 10.250.32.0/20, internal: 10.250.48.0/20}
  nodePools:
    - {name: main, machineType: m6i.large, minSize: 1, maxSize: 3, diskSizeGB: 50, zones: [eu-west-1a]}
