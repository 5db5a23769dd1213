//! All state, and the view of it that a service works on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::{Clock, Time};
use crate::faults::Faults;
use crate::ids::Ids;
use crate::kubernetes::{self, Apis, Listener, Site};
use crate::regions::Region;
use crate::services::autoscaling::AutoScaling;
use crate::services::cloudformation::CloudFormation;
use crate::services::ec2::Ec2;
use crate::services::eks::Eks;
use crate::services::elb::Elb;
use crate::services::iam::Iam;
use crate::services::inert::Inert;
use crate::services::s3::S3;
use crate::services::ssm::Ssm;
use crate::services::{Item, SERVICES};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct World {
    pub clock: Clock,
    ids: Ids,
    pub iam: Iam,
    s3: S3,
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
struct Regional {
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
    pub cfn: &'a mut CloudFormation,
    pub ec2: &'a mut Ec2,
    pub eks: &'a mut Eks,
    pub ssm: &'a mut Ssm,
    pub inert: &'a mut Inert,
}

impl World {
    pub fn region(&mut self, region: &'static Region) -> Cx<'_> {
        let Regional { apis, autoscaling, elb, cfn, ec2, eks, ssm, inert } =
            self.regions.entry(region.name.to_owned()).or_default();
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
            iam: &mut self.iam,
            s3: &mut self.s3,
            cfn,
            ec2,
            eks,
            ssm,
            inert,
        }
    }

    fn regions_in_use(&self) -> Vec<&'static Region> {
        self.regions.keys().filter_map(|name| Region::find(name)).collect()
    }

    /// Plays out everything that is due by `limit`, each thing at its own instant.
    pub fn advance(&mut self, limit: Time) {
        while self.clock.step(limit) {
            self.settle();
        }
    }

    /// Lets every service react to the present state, until none has more to do.
    pub fn settle(&mut self) {
        for region in self.regions_in_use() {
            let mut cx = self.region(region);
            while SERVICES.iter().any(|service| (service.tick)(&mut cx))
                || kubernetes::tick(&mut cx)
            {}
        }
    }

    pub fn inventory(&mut self) -> Vec<(&'static str, Item)> {
        let mut all = Vec::new();
        for region in self.regions_in_use() {
            all.extend(self.region(region).inventory().into_iter().map(|item| (region.name, item)));
        }
        all
    }

    /// The cluster of this name, in the first region that has one.
    pub fn site_of(&self, cluster: &str) -> Option<Site> {
        let (region, _) = self.regions.iter().find(|(_, it)| it.eks.cluster(cluster).is_ok())?;
        Some(Site { region: Region::find(region)?, cluster: cluster.to_owned() })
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

impl Cx<'_> {
    /// Everything that users have made in this region. Global things count where they were made.
    pub fn inventory(&self) -> Vec<Item> {
        SERVICES.iter().flat_map(|service| (service.inventory)(self)).collect()
    }
}
