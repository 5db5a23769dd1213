//! Service Quotas, and the limits that the other services keep to.

use serde_json::{Value, json};

use super::service::Service;
use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "servicequotas",
    protocol: Protocol::Json,
    handle,
    tick: |_| false,
    inventory: |_| Vec::new(),
};

pub struct Quota {
    service: &'static str,
    code: &'static str,
    name: &'static str,
    usual: usize,
    /// The code with which its service refuses to pass it.
    error: &'static str,
}

const fn quota(
    (service, code): (&'static str, &'static str),
    name: &'static str,
    usual: usize,
    error: &'static str,
) -> Quota {
    Quota { service, code, name, usual, error }
}

const OF_EKS: &str = "ResourceLimitExceededException";
pub const VPCS: Quota = quota(("vpc", "L-F678F1CE"), "VPCs per Region", 5, "VpcLimitExceeded");
pub const GATEWAYS: Quota =
    quota(("vpc", "L-A4707A72"), "Internet gateways per Region", 5, "InternetGatewayLimitExceeded");
pub const NAT_GATEWAYS: Quota = quota(
    ("vpc", "L-FE5A380F"),
    "NAT gateways per Availability Zone",
    5,
    "NatGatewayLimitExceeded",
);
pub const ADDRESSES: Quota =
    quota(("ec2", "L-0263D0A3"), "EC2-VPC Elastic IPs", 5, "AddressLimitExceeded");
/// As in an account that has had it raised from 60.
pub const RULES: Quota = quota(
    ("vpc", "L-0EA8095F"),
    "Inbound or outbound rules per security group",
    250,
    "RulesPerSecurityGroupLimitExceeded",
);
pub const STACKS: Quota =
    quota(("cloudformation", "L-0485CB21"), "Stack count", 2000, "LimitExceededException");
pub const CLUSTERS: Quota = quota(("eks", "L-1194D53C"), "Clusters", 100, OF_EKS);
pub const GROUPS: Quota =
    quota(("eks", "L-6D54EA21"), "Managed node groups per cluster", 30, OF_EKS);
pub const NODES: Quota = quota(("eks", "L-BD136A63"), "Nodes per managed node group", 450, OF_EKS);
pub const PROFILES: Quota =
    quota(("eks", "L-33415657"), "Fargate profiles per cluster", 10, OF_EKS);

/// The series of instance types that share quotas, and the codes of those for On-Demand and Spot.
const VCPUS: [(&str, &str, &str); 5] = [
    ("a c d h i m r t z", "L-1216C47A", "L-34B43A08"),
    ("g", "L-DB2E81BA", "L-3819A6DF"),
    ("p", "L-417A185B", "L-7212CCBC"),
    ("inf", "L-1945791B", "L-B5D1601B"),
    ("trn", "L-2C3B7624", "L-6B0D517C"),
];

/// As in an account that has been in use for a while.
const fn vcpus(code: &'static str, is_spot: bool) -> Quota {
    match is_spot {
        true => quota(("ec2", code), "Spot vCPUs", 1152, "MaxSpotInstanceCountExceeded"),
        false => quota(("ec2", code), "On-Demand vCPUs", 1152, "VcpuLimitExceeded"),
    }
}

impl Quota {
    /// The one that an instance's vCPUs count against.
    pub fn of_instance(instance_type: &str, is_spot: bool) -> Option<Quota> {
        let series = instance_type.split(|c: char| c.is_ascii_digit()).next()?;
        let (_, on_demand, spot) =
            VCPUS.iter().find(|it| it.0.split(' ').any(|it| it == series))?;
        Some(vcpus(if is_spot { spot } else { on_demand }, is_spot))
    }

    pub fn is(&self, other: &Quota) -> bool {
        self.code == other.code
    }

    fn limit(&self, cx: &Cx) -> usize {
        cx.faults.quota(self.code).unwrap_or(self.usual)
    }

    /// Refuses to have `total` of what it limits.
    pub fn check(&self, cx: &Cx, total: usize) -> Result<()> {
        let (limit, name) = (self.limit(cx), self.name);
        if total > limit {
            let message = format!("The limit of {limit} has been reached: {name}");
            return Err(ApiError::new(self.error, message));
        }
        Ok(())
    }
}

fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let is_default = match action {
        "GetServiceQuota" => false,
        "GetAWSDefaultServiceQuota" => true,
        _ => return Err(ApiError::unknown_action(action)),
    };
    let fixed =
        [VPCS, GATEWAYS, NAT_GATEWAYS, ADDRESSES, RULES, STACKS, CLUSTERS, GROUPS, NODES, PROFILES];
    let of_instances = VCPUS.iter().flat_map(|it| [vcpus(it.1, false), vcpus(it.2, true)]);
    let is_asked = |it: &Quota| input["ServiceCode"] == it.service && input["QuotaCode"] == it.code;
    // EKS's have only a default until someone asks for more.
    let is_applied = |it: &Quota| it.service != "eks" || cx.faults.quota(it.code).is_some();
    let found = fixed.into_iter().chain(of_instances).find(is_asked);
    let Some(quota) = found.filter(|it| is_default || is_applied(it)) else {
        refuse!(
            "NoSuchResourceException",
            "The request failed because the specified quota {} does not exist.",
            input.text_or("QuotaCode", "")
        );
    };
    Ok(json!({"Quota": {
        "ServiceCode": quota.service, "QuotaCode": quota.code, "QuotaName": quota.name,
        "Value": if is_default { quota.usual } else { quota.limit(cx) }, "Adjustable": true,
    }}))
}
