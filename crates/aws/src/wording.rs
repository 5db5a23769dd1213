//! What AWS tells only in words, outside the errors of calls: the descriptions that its services
//! give to what they make, and the reasons that it gives for a failed add-on.

/// How the descriptions of the interfaces of databases, file systems and functions start.
const OF_OTHER_SERVICES: [&str; 5] =
    ["RDSNetworkInterface", "EFS mount target", "ElastiCache ", "AWS Lambda VPC ENI", "ES "];

/// What made a network interface. EC2 has no field for it, so its description has to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InterfaceMaker<'a> {
    /// The VPC CNI, for pods.
    Cni,
    /// The control plane of the EKS cluster of this name.
    ControlPlane(&'a str),
    /// A load balancer.
    LoadBalancer,
    /// A VPC endpoint.
    VpcEndpoint,
    /// RDS, EFS, ElastiCache, Lambda or OpenSearch.
    OtherService,
    /// The description does not say.
    Unknown,
}

impl<'a> InterfaceMaker<'a> {
    /// Reads an interface's description.
    pub fn of(description: &'a str) -> Self {
        let starts = |words: &str| description.starts_with(words);
        match description.strip_prefix("Amazon EKS ") {
            Some(cluster) => Self::ControlPlane(cluster),
            None if description.to_lowercase().starts_with("aws-k8s-") => Self::Cni,
            None if starts("ELB ") => Self::LoadBalancer,
            None if starts("VPC Endpoint ") => Self::VpcEndpoint,
            None if OF_OTHER_SERVICES.into_iter().any(starts) => Self::OtherService,
            None => Self::Unknown,
        }
    }
}

/// Whether a security group rule's description is one that load balancer controllers write.
pub fn is_controllers_rule(description: &str) -> bool {
    ["elbv2.k8s.aws/", "kubernetes.io/rule/"].iter().any(|start| description.starts_with(start))
}

/// Whether EKS's reason for an add-on's failure is that the cluster has other objects in its place.
pub fn is_addon_conflict(reason: &str) -> bool {
    reason.contains("ConfigurationConflict")
}

/// Whether the name of an upgrade insight is that of the one about kube-proxy's version.
pub fn is_kube_proxy_insight(name: &str) -> bool {
    name.starts_with("kube-proxy")
}

/// Whether the description of an Auto Scaling activity is that of an instance's launch.
pub fn is_launch_activity(description: &str) -> bool {
    description.starts_with("Launch")
}

/// Whether an Auto Scaling group's status says that it is being deleted.
pub fn is_group_deleting(status: &str) -> bool {
    status.starts_with("Delet")
}
