# Three environments in two accounts. `keelctl apply --all-envs --sandbox` makes them all.
apiVersion: keelctl/v1alpha1
kind: Project
metadata:
  name: shop
spec:
  files: [base]
  vars:
    version: "1.35"
    nodes: 2
  environments:
    - name: dev
      account: "111111111111"
      region: us-west-2
      assumeRoleARN: arn:aws:iam::111111111111:role/OrganizationAccountAccessRole
      vars: {nodes: 1}
    - name: staging
      account: "111111111111"
      region: us-west-2
      assumeRoleARN: arn:aws:iam::111111111111:role/OrganizationAccountAccessRole
      after: [dev]
    - name: prod
      account: "222222222222"
      region: eu-west-1
      assumeRoleARN: arn:aws:iam::222222222222:role/OrganizationAccountAccessRole
      after: [staging]
      vars: {nodes: 3}
      overlays: [prod.yaml]
