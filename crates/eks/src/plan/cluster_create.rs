//! Planning a new cluster. This is the only place where the cluster's defaults are chosen.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Change, Input, listed};
use keelctl_stack::{Course, Tags};

use super::ground::StackOutputs;
use super::stacks::retagged;
use super::{Ground, Planner, default_addons};
use crate::model::{ClusterModel, Layout, Network, Settings};
use crate::names;
use crate::observe::Support;
use crate::spec::{AuthenticationMode, NatMode, SupportType, VersionChoice};
use crate::template::CONTROL_PLANE;
use crate::version::Version;

const DEFAULT_CIDR: Ipv4Net = Ipv4Net::new_assert(std::net::Ipv4Addr::new(192, 168, 0, 0), 16);

impl Planner<'_> {
    pub(super) fn create_cluster(&mut self) -> Option<Ground> {
        let (name, address) = (self.cluster.name(), self.address());
        let dead = self
            .seen
            .live
            .stack
            .as_ref()
            .filter(|stack| Course::of(Some(stack)) == Course::Recreate);
        let remains = dead
            .and_then(|stack| self.seen.remains.get(&stack.name))
            .map_or(&[][..], Vec::as_slice);
        if self.seen.live.control_plane.is_some() {
            match dead.filter(|_| remains.iter().any(|resource| resource.logical_id == CONTROL_PLANE && resource.exists())) {
                Some(stack) => self.refuse(
                    &address,
                    format!("stack {} is {}, and making it again would replace the control plane", stack.name, stack.status),
                    "If the cluster is meant to go, run `keelctl destroy` first.",
                ),
                None => self.refuse(
                    &address,
                    format!("an EKS cluster named {name} exists, but no stack of eksctl or keelctl holds it"),
                    "keelctl leaves it alone. Choose another name.",
                ),
            }
            return None;
        }

        let settings = self.wanted_settings(&Settings::default(), &Settings::default());
        let network = self.new_network()?;
        let model = ClusterModel {
            name: name.to_owned(),
            version: self.new_version(settings.support)?,
            network: Some(network.clone()),
            settings,
            tags: self.cluster.config.metadata.tags.clone().unwrap_or_default(),
            default_addons: default_addons(self.cluster.region())
                .into_iter()
                .map(str::to_owned)
                .collect(),
        };

        let mut control_plane =
            Change::new(address.clone(), Action::Create).with_fields(model.new_fields());
        if self.seen.catalog.versions.get(&model.version) == Some(&Support::Extended) {
            control_plane
                .notes
                .push(format!("{} is in extended support, which costs more", model.version));
        }
        let mut after = Vec::new();
        if let Some(stack) = dead {
            control_plane.notes.push(format!(
                "stack {} is {}: it is deleted and made again",
                stack.name, stack.status
            ));
            control_plane
                .destroys
                .extend(remains.iter().filter_map(|resource| resource.loss(&stack.name)));
            after.push(self.delete_stack("delete the failed stack".to_owned(), Vec::new(), stack));
        }
        self.change(
            Change::new(address.join("vpc"), Action::Create).with_fields(network.fields().added()),
        );
        self.change(control_plane);
        let tags = retagged(names::cluster_stack_tags(name), &Tags::new(), &model.tags);
        let title = "create VPC and control plane".to_owned();
        let ready =
            self.create_stack(title, after, &names::cluster_stack(name), model.render(), tags);

        let output = |name: &str| Input::Output { step: ready.clone(), name: name.to_owned() };
        let service_cidr =
            if network.cidr.addr().octets()[0] == 10 { "172.20.0.0/16" } else { "10.100.0.0/16" };
        Some(Ground {
            goal: model.version,
            endpoint: output("Endpoint"),
            authority: output("CertificateAuthorityData"),
            service_cidr: Input::Known(service_cidr.to_owned()),
            authentication: AuthenticationMode::ApiAndConfigMap,
            is_fully_private: false,
            is_auto_mode: false,
            fargate_role: None,
            outputs: StackOutputs { step: Some(ready.clone()), ..StackOutputs::default() },
            layout: Layout::planned(name, keelctl_aws::partition(self.cluster.region()), &network),
            tags: model.tags,
            version: model.version,
            is_version_named: false,
            lacks_way_out: network.nat == NatMode::Disable,
            owed_addons: model.default_addons,
            ready: Some(ready),
            closing: None,
        })
    }

    fn new_version(&mut self, support: SupportType) -> Option<Version> {
        let offered = &self.seen.catalog.versions;
        let fits = |version: &Version| match offered.get(version) {
            Some(Support::Extended) => support == SupportType::Extended,
            other => other.is_some(),
        };
        let version = match self.cluster.config.metadata.version()? {
            VersionChoice::Exactly(version) => version,
            VersionChoice::Latest => {
                offered.keys().next_back().copied().unwrap_or(Version::DEFAULT)
            }
            VersionChoice::Default => offered
                .keys()
                .copied()
                .find(|v| *v >= Version::DEFAULT && fits(v))
                .unwrap_or(Version::DEFAULT),
        };
        self.check_version(version, support).then_some(version)
    }

    /// Whether EKS offers `version` under that upgrade policy. If not, it is reported.
    pub(super) fn check_version(&mut self, version: Version, support: SupportType) -> bool {
        let offered = &self.seen.catalog.versions;
        match (offered.get(&version), support) {
            (None, _) => self.fault(
                &FieldPath::dotted("metadata.version"),
                format!("EKS does not offer Kubernetes {version}"),
                format!("It offers {}.", listed(offered.keys())),
            ),
            (Some(Support::Extended), SupportType::Standard) => self.fault(
                &FieldPath::dotted("upgradePolicy.supportType"),
                format!("Kubernetes {version} is past standard support"),
                "Use EXTENDED, or a newer metadata.version.",
            ),
            _ => return true,
        }
        false
    }

    fn new_network(&mut self) -> Option<Network> {
        let vpc = self.cluster.config.vpc.clone().unwrap_or_default();
        Some(Network {
            cidr: vpc.cidr().unwrap_or(DEFAULT_CIDR),
            zones: self.new_zones()?,
            nat: vpc.nat_mode().unwrap_or_default(),
            ipv6: vpc.auto_allocate_ipv6.unwrap_or_default(),
            hostname_type: vpc.hostname_type.unwrap_or_default(),
        })
    }

    fn new_zones(&mut self) -> Option<Vec<String>> {
        let (catalog, region) = (&self.seen.catalog, self.cluster.region());
        let path = FieldPath::dotted("availabilityZones");
        if let Some(zones) = self.cluster.config.zones() {
            for (index, zone) in
                zones.iter().enumerate().filter(|(_, zone)| !catalog.zones.contains(*zone))
            {
                self.fault(
                    &path.index(index),
                    format!("EKS cannot use {zone}"),
                    format!("It can use {}.", listed(&catalog.zones)),
                );
            }
            return Some(zones.to_vec());
        }

        // Unlike eksctl's random pick, this one is the same for `plan`, `render` and `apply`.
        let groups = || self.cluster.groups().map(|(_, group)| group);
        let pinned: BTreeSet<&String> =
            groups().filter_map(|group| group.placement()).flat_map(|(_, places)| places).collect();
        let is_pinned = |zone: &&String| pinned.contains(zone);
        let misfits = |zone: &str| {
            groups().filter(|group| !catalog.offers(&group.instance_types(), zone)).count()
        };
        let mut zones: Vec<&String> = catalog.zones.iter().collect();
        zones.sort_by_key(|zone| (!is_pinned(zone), misfits(zone)));
        let usual = if region == "us-east-1" { 2 } else { 3 };
        zones.truncate(zones.iter().copied().filter(is_pinned).count().max(usual));
        zones.sort();
        if zones.len() < 2 {
            self.fault(
                &FieldPath::dotted("metadata.region"),
                format!("{region} has fewer than two zones for EKS"),
                "Choose another region.",
            );
            return None;
        }
        Some(zones.into_iter().cloned().collect())
    }
}
