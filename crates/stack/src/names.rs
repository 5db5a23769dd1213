//! The properties that name the resources of common types.

use serde_json::Value;

/// Each type with the properties that no two of its resources can share in a region.
pub(crate) const KEYS: &[(&str, &[&str])] = &[
    ("AWS::AutoScaling::AutoScalingGroup", &["AutoScalingGroupName"]),
    ("AWS::CloudWatch::Alarm", &["AlarmName"]),
    ("AWS::DynamoDB::GlobalTable", &["TableName"]),
    ("AWS::DynamoDB::Table", &["TableName"]),
    ("AWS::EC2::KeyPair", &["KeyName"]),
    ("AWS::EC2::LaunchTemplate", &["LaunchTemplateName"]),
    ("AWS::EC2::Route", &["RouteTableId", "DestinationCidrBlock"]),
    ("AWS::EC2::SecurityGroup", &["VpcId", "GroupName"]),
    ("AWS::EC2::Subnet", &["VpcId", "CidrBlock"]),
    ("AWS::ECR::Repository", &["RepositoryName"]),
    ("AWS::ECS::Cluster", &["ClusterName"]),
    ("AWS::ECS::Service", &["Cluster", "ServiceName"]),
    ("AWS::EKS::AccessEntry", &["ClusterName", "PrincipalArn"]),
    ("AWS::EKS::Addon", &["ClusterName", "AddonName"]),
    ("AWS::EKS::Cluster", &["Name"]),
    ("AWS::EKS::Nodegroup", &["ClusterName", "NodegroupName"]),
    ("AWS::ElastiCache::ReplicationGroup", &["ReplicationGroupId"]),
    ("AWS::ElasticLoadBalancing::LoadBalancer", &["LoadBalancerName"]),
    ("AWS::ElasticLoadBalancingV2::Listener", &["LoadBalancerArn", "Port"]),
    ("AWS::ElasticLoadBalancingV2::LoadBalancer", &["Name"]),
    ("AWS::ElasticLoadBalancingV2::TargetGroup", &["Name"]),
    ("AWS::Events::EventBus", &["Name"]),
    ("AWS::IAM::Group", &["GroupName"]),
    ("AWS::IAM::InstanceProfile", &["InstanceProfileName"]),
    ("AWS::IAM::ManagedPolicy", &["ManagedPolicyName"]),
    ("AWS::IAM::Policy", &["Roles", "PolicyName"]),
    ("AWS::IAM::Role", &["RoleName"]),
    ("AWS::IAM::RolePolicy", &["RoleName", "PolicyName"]),
    ("AWS::IAM::User", &["UserName"]),
    ("AWS::KMS::Alias", &["AliasName"]),
    ("AWS::Kinesis::Stream", &["Name"]),
    ("AWS::Lambda::Function", &["FunctionName"]),
    ("AWS::Logs::LogGroup", &["LogGroupName"]),
    ("AWS::OpenSearchService::Domain", &["DomainName"]),
    ("AWS::RDS::DBCluster", &["DBClusterIdentifier"]),
    ("AWS::RDS::DBInstance", &["DBInstanceIdentifier"]),
    ("AWS::S3::Bucket", &["BucketName"]),
    ("AWS::S3::BucketPolicy", &["Bucket"]),
    ("AWS::SNS::Topic", &["TopicName"]),
    ("AWS::SNS::TopicPolicy", &["Topics"]),
    ("AWS::SQS::Queue", &["QueueName"]),
    ("AWS::SQS::QueuePolicy", &["Queues"]),
    ("AWS::SSM::Parameter", &["Name"]),
    ("AWS::SecretsManager::Secret", &["Name"]),
    ("AWS::Serverless::Function", &["FunctionName"]),
    ("AWS::Serverless::SimpleTable", &["TableName"]),
    ("AWS::StepFunctions::StateMachine", &["StateMachineName"]),
];

/// The types that are known here, to tell which one was meant.
pub(crate) fn common_types() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|(kind, _)| *kind)
}

/// Whether a resource gets another fixed name between two evaluated declarations, which takes a new one.
pub(crate) fn is_renamed(old: &Value, new: &Value) -> bool {
    let Some((kind, [key])) = KEYS.iter().find(|(kind, _)| new["Type"] == *kind) else {
        return false;
    };
    let (old, new) = (&old["Properties"][key], &new["Properties"][key]);
    let is_told =
        |name: &Value| name.is_null() || name.as_str().is_some_and(|it| !it.contains("{{resolve:"));
    !matches!(*kind, "AWS::IAM::Group" | "AWS::IAM::User")
        && old != new
        && is_told(old)
        && is_told(new)
}
