# A cluster in the shape that terraform-aws-eks gives one.
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  skip_metadata_api_check = true
}

locals {
  tags = { Environment = "dev", terraform-aws-modules = "eks" }
}

resource "aws_eks_cluster" "this" {
  name                          = "shop"
  version                       = "1.33"
  role_arn                      = "((ClusterRole))"
  enabled_cluster_log_types     = ["api", "audit", "authenticator"]
  bootstrap_self_managed_addons = false
  tags                          = local.tags
  access_config {
    authentication_mode                         = "API_AND_CONFIG_MAP"
    bootstrap_cluster_creator_admin_permissions = true
  }
  vpc_config {
    subnet_ids              = ["((IntraA))", "((IntraB))"]
    security_group_ids      = ["((OfCluster))"]
    endpoint_private_access = true
  }
  encryption_config {
    resources = ["secrets"]
    provider {
      key_arn = "((Key))"
    }
  }
}

resource "aws_eks_access_entry" "app" {
  cluster_name  = aws_eks_cluster.this.name
  principal_arn = "((AppRole))"
  tags          = local.tags
}

resource "aws_eks_access_policy_association" "app" {
  cluster_name  = aws_eks_cluster.this.name
  principal_arn = aws_eks_access_entry.app.principal_arn
  policy_arn    = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"
  access_scope {
    type       = "namespace"
    namespaces = ["web"]
  }
}

resource "aws_eks_addon" "this" {
  for_each     = toset(["vpc-cni", "kube-proxy"])
  cluster_name = aws_eks_cluster.this.name
  addon_name   = each.key
  tags         = local.tags
}

resource "aws_launch_template" "web" {
  name_prefix            = "web_nodes-"
  vpc_security_group_ids = ["((OfNodes))"]
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 2
  }
  tag_specifications {
    resource_type = "instance"
    tags          = merge(local.tags, { Name = "web_nodes" })
  }
}

resource "aws_eks_node_group" "web" {
  cluster_name           = aws_eks_cluster.this.name
  node_group_name_prefix = "web_nodes-"
  node_role_arn          = "((NodeRole))"
  subnet_ids             = ["((PrivateA))", "((PrivateB))"]
  ami_type               = "AL2023_x86_64_STANDARD"
  instance_types         = ["m5.large"]
  labels                 = { role = "web" }
  tags                   = merge(local.tags, { Name = "web_nodes" })
  depends_on             = [aws_eks_addon.this]
  scaling_config {
    min_size     = 1
    max_size     = 3
    desired_size = 2
  }
  launch_template {
    id      = aws_launch_template.web.id
    version = aws_launch_template.web.default_version
  }
  update_config {
    max_unavailable_percentage = 33
  }
}
