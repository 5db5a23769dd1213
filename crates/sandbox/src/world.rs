//! All state, and the view of it that a service works on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::faults::Faults;
use crate::ids::Ids;
use crate::kubernetes::state::Apis;
use crate::kubernetes::{ClusterId, Listener};
use crate::regions::{ACCOUNT, Region};
use crate::services::autoscaling::state::AutoScaling;
use crate::services::cloudformation::state::CloudFormation;
use crate::services::ec2::state::Ec2;
use crate::services::eks::state::Eks;
use crate::services::elb::state::Elb;
use crate::services::iam::state::Iam;
use crate::services::inert::Inert;
use crate::services::s3::state::S3;
use crate::services::secrets::state::Secrets;
use crate::services::ssm::state::Ssm;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct World {
    pub clock: Clock,
    ids: Ids,
    pub iam: Iam,
    s3: S3,
    /// What the other accounts have in all regions, by their numbers.
    members: BTreeMap<String, Member>,
    regions: BTreeMap<String, Regional>,
    #[serde(skip)]
    pub faults: Faults,
    /// Kubernetes ports that are bound, and that the server has yet to accept on.
    #[serde(skip)]
    pub listeners: Vec<Listener>,
    /// Whether each cluster gets a real control plane.
    #[serde(skip)]
    pub has_real_kubernetes: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Member {
    iam: Iam,
    s3: S3,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Regional {
    secrets: Secrets,
    apis: Apis,
    autoscaling: AutoScaling,
    elb: Elb,
    cfn: CloudFormation,
    ec2: Ec2,
    eks: Eks,
    ssm: Ssm,
    inert: Inert,
}

/// The world as seen from one region.
pub struct Cx<'a> {
    pub region: &'static Region,
    pub clock: &'a mut Clock,
    pub ids: &'a mut Ids,
    pub faults: &'a mut Faults,
    pub listeners: &'a mut Vec<Listener>,
    pub has_real_kubernetes: bool,
    pub apis: &'a mut Apis,
    pub autoscaling: &'a mut AutoScaling,
    pub elb: &'a mut Elb,
    pub iam: &'a mut Iam,
    pub s3: &'a mut S3,
    pub secrets: &'a mut Secrets,
    pub cfn: &'a mut CloudFormation,
    pub ec2: &'a mut Ec2,
    pub eks: &'a mut Eks,
    pub ssm: &'a mut Ssm,
    pub inert: &'a mut Inert,
}

impl World {
    pub fn region(&mut self, region: &'static Region) -> Cx<'_> {
        let (iam, s3) = match region.account {
            ACCOUNT => (&mut self.iam, &mut self.s3),
            account => {
                let Member { iam, s3 } = self.members.entry(account.to_owned()).or_default();
                iam.has_local_issuers = self.iam.has_local_issuers;
                (iam, s3)
            }
        };
        let Regional { secrets, apis, autoscaling, elb, cfn, ec2, eks, ssm, inert } =
            self.regions.entry(region.key()).or_default();
        Cx {
            region,
            clock: &mut self.clock,
            ids: &mut self.ids,
            faults: &mut self.faults,
            listeners: &mut self.listeners,
            has_real_kubernetes: self.has_real_kubernetes,
            apis,
            autoscaling,
            elb,
            iam,
            s3,
            secrets,
            cfn,
            ec2,
            eks,
            ssm,
            inert,
        }
    }

    pub fn regions_in_use(&self) -> Vec<&'static Region> {
        self.regions.keys().filter_map(|key| Region::of_key(key)).collect()
    }

    /// The cluster of this name, in the first region that has one.
    pub fn find_cluster(&self, cluster: &str) -> Option<ClusterId> {
        let (region, _) = self.regions.iter().find(|(_, it)| it.eks.cluster(cluster).is_ok())?;
        Some(ClusterId { region: Region::of_key(region)?, name: cluster.to_owned() })
    }

    /// Binds the Kubernetes ports of the clusters in a world that was just loaded.
    pub fn reopen_endpoints(&mut self) -> std::io::Result<()> {
        for region in self.regions_in_use() {
            let cx = self.region(region);
            for cluster in cx.eks.clusters.values_mut() {
                cx.listeners.push(cluster.endpoint.listen(region, &cluster.name)?);
            }
        }
        Ok(())
    }
}
