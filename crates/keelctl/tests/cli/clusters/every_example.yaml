# What each of eksctl's examples needs before it can be created. One that is not here needs nothing.
#   rejected:  how `validate` names what eksctl or AWS would reject, and `corrects` puts right
#   raises:    a retired version
#   refers:    IDs from someone else's account, and the outputs of stacks/their-things.yaml for them
#   adds:      lines at the end, such as the VPC that the security groups it names must be in
#   defeatsEksctl: why eksctl cannot create it in the sandbox
04-existing-vpc:
  refers:
    vpc-0dd338ecf29863c55: ((Vpc))
    subnet-0b2512f8c6ae9bf30: ((PrivateA))
    subnet-08cb9a2ed60394ce3: ((PrivateB))
    subnet-00f71956cdec8f1dc: ((PrivateC))
05-advanced-nodegroups:
  defeatsEksctl: it wants overrideBootstrapCommand beside this ami
  # The region lacks this type, which only EC2 or cfn-lint can tell.
  corrects: {c3.8xlarge: c4.8xlarge}
  refers:
    ami-05ecac759c81e0b0c: ((Al2))
    "arn:aws:elasticloadbalancing:eu-west-2:01234567890:targetgroup/target-group-1/abcdef0123456789": ((Targets))
    ng3-classic-load-balancer: ((Balancer))
    'availabilityZones: ["eu-west-2a", "eu-west-2b", "eu-west-2c"]': "vpc: {subnets: ((Subnets))}"
07-ssh-keys:
  refers: {ec2_dev_key: theirs}
10-encrypted-volumes:
  refers: {36c0b54e-64ed-4f2d-a1c7-96558764311e: ((Key))}
12-gitops-toolkit: {excludes: cluster/*/gitops, defeatsEksctl: it needs Flux and a git host}
15-managed-nodes:
  refers:
    sg-1: ((One))
    '"sg-2"': ((Two))
    sg-00241fbb12c607007: ((Two))
    ami-custom: ((Al2))
    lt-1234: ((Launch))
    'version: "3"': 'version: "1"'
  adds: "vpc: {subnets: ((Subnets))}"
17-permissions-boundary:
  rejected: "`arn:aws:iam:11111:policy/entity/boundary` is not"
  corrects: {"iam:11111": "iam::11111"}
  refers: {"arn:aws:iam::11111:policy/entity/boundary": ((Policy))}
19-kms-cluster:
  refers: {"arn:aws:kms:us-west-2:000000000000:key/00000000-0000-0000-0000-000000000000": ((Key))}
20-bottlerocket:
  refers: {my-example-keypair: theirs}
22-managed-nodes-launch-template:
  refers:
    lt-1234: ((Launch))
    'version: "2"': 'version: "1"'
    ami-0e124de4755b2734d: ((Al2))
    '"sg-123"': ((One))
    '"sg-321"': ((Two))
  adds: "vpc: {subnets: ((Subnets))}"
23-kubeflow-spot-instance:
  raises: "'1.14'"
  # AWS has retired these types, which only EC2 or cfn-lint can tell.
  corrects: {p3.2xlarge: g5.2xlarge, p3.8xlarge: g5.12xlarge}
24-nodegroup-subnets:
  defeatsEksctl: it loses the ID of the subnet that is named by its range
  refers:
    vpc-0c24b1cc77da8f463: ((Vpc))
    subnet-0324095a4f2188967: ((PublicA))
    subnet-083814b087bad140b: ((PublicB))
    subnet-03a1260affe6f9944: ((PublicC))
    192.168.160.0/19: 192.168.128.0/19
    subnet-00110ffa3ef259d0c: ((PrivateB))
    subnet-0a96e24163ef2c9c3: ((PrivateC))
25-addons: {raises: '"1.18"'}
29-cluster-with-karpenter:
  raises: "'1.22'"
  excludes: cluster/*/release/karpenter/karpenter
  defeatsEksctl: it downloads a chart
30-vpc-with-ip-family: {raises: '"1.21"'}
31-override-bootstrap-command-unmanaged-nodegroup:
  raises: "'1.21'"
  refers: {ami-12345: ((Al2))}
32-windows-nodes-with-containerd:
  refers: {ami-01579b74557facaf7: ((Windows))}
35-iamidentitymappings: {defeatsEksctl: it needs the namespace to be there}
38-cluster-subnets-sgs:
  refers:
    subnet-1234: ((PrivateA))
    subnet-5678: ((PrivateB))
    sg-1234: ((One))
    sg-5678: ((Two))
    "\nvpc:\n": "\nvpc:\n  subnets: ((Subnets))\n"
39-pod-identity-association:
  refers:
    "arn:aws:iam::111122223333:role/role-1": ((Role))
    "arn:aws:iam::111122223333:role/role-a": ((OtherRole))
    "arn:aws:iam::111122223333:policy/permission-policy-1": ((Policy))
    "arn:aws:iam::111122223333:policy/permission-policy-2": ((OtherPolicy))
    "arn:aws:iam::111122223333:policy/permission-boundary": ((Policy))
    "arn:aws:iam::111122223333:policy/my-cross-account-permission-policy": ((Policy))
40-access-entries:
  defeatsEksctl: it waits for nodes through an API that does not admit it
  unverified: does not let this caller in
  raises: "'1.29'"
  refers: {"arn:aws:iam::111122223333:role/role-name-2": ((Role))}
43-hybrid-nodes: {raises: '"1.31"'}
44-node-repair:
  rejected: not `Terminate`
  corrects: {'"Terminate"': Replace, '"Restart"': Reboot}
48-auto-mode-with-argocd-capabilities:
  rejected: the unfilled placeholder `<SSO Instance ID>`
  corrects: {<SSO Instance ID>: "1111111111111111"}
