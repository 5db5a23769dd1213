apiVersion: keelctl/v1alpha1
kind: Project
metadata:
  name: "@name@"
spec:
  files: [base]
  vars:
    cluster: @name@-${var.environment}
    kubernetes: "1.35"
    # Who may reach the Kubernetes API from outside the VPC. Narrow it to your offices and your CI.
    apiClients: [0.0.0.0/0]
  environments:
    - name: dev
      region: @region@
@dev@      vars:
        region: @region@
        cidr: 10.10.0.0/16
        natPerZone: "false"
        logDays: 30
        capacityTypes: [spot, on-demand]
        cpuLimit: 64
    - name: prod
      region: @region@
@prod@      after: [dev]
      vars:
        region: @region@
        cidr: 10.20.0.0/16
        natPerZone: "true"
        logDays: 365
        capacityTypes: [on-demand]
        cpuLimit: 512
