//! From a group in the file to its model: defaults for a new group, live values for an old one.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::listed;
use serde_json::Value;

use super::{Ground, Planner};
use crate::instance::{Architecture, InstanceType};
use crate::model::{
    Config, Fixed, GroupMemo, GroupModel, Launch, Role, SshSources, Subnet, Topology, Volume,
};
use crate::observe::EksGroup;
use crate::spec::{AmiFamily, ManagedNodeGroup, PublicKey, Sizes};
use crate::template::without_nulls;

/// A group in the file, and its place there.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub(super) path: &'a FieldPath,
    pub(super) spec: &'a ManagedNodeGroup,
}

/// The sizes that a live group should have. `desired` is set only if it has to be sent.
pub(super) fn wanted_scaling(spec: &ManagedNodeGroup, last: Sizes, live: &EksGroup) -> Sizes {
    let (file, now) = (spec.sizes(), live.config.scaling);
    let edited = file.desired.filter(|_| file.desired != last.desired);
    // A bound that the file omits follows the file only when its default moves, and yields to the size.
    let size = edited.unwrap_or(live.size());
    let min =
        spec.min_size.unwrap_or(if file.min == last.min { now.min } else { file.min }.min(size));
    let max = spec
        .max_size
        .unwrap_or(if file.max == last.max { now.max } else { file.max }.max(size).max(min));
    let min = min.min(max);
    let bounded = live.size().clamp(min, max);
    Sizes { min, max, desired: edited.or((bounded != live.size()).then_some(bounded)) }
}

fn ami_type(spec: &ManagedNodeGroup, applied: Option<&Fixed>) -> String {
    let types = spec.instance_types();
    let is_arm = types
        .iter()
        .filter_map(|name| InstanceType::parse(name))
        .any(|it| it.architecture() == Architecture::Arm);
    let architecture = if is_arm { "ARM_64" } else { "x86_64" };
    match spec.ami_family() {
        Some(AmiFamily::Bottlerocket) => format!("BOTTLEROCKET_{architecture}"),
        // It was eksctl's default once, and a default is for creation only.
        None if applied.is_some_and(Fixed::is_amazon_linux_2) => format!("AL2_{architecture}"),
        _ => format!("AL2023_{architecture}_STANDARD"),
    }
}

fn role(spec: &ManagedNodeGroup, applied: Option<&GroupModel>, partition: &str) -> Role {
    let iam = spec.iam.clone().unwrap_or_default();
    let chosen: BTreeSet<String> = iam.attach_policy_arns.into_iter().flatten().collect();
    let policies = match applied {
        Some(applied) if applied.role.arns(partition) == chosen => applied.role.policies.clone(),
        Some(applied) if chosen.is_empty() && !applied.memo.chose_policies => {
            applied.role.policies.clone()
        }
        _ if chosen.is_empty() => Role::default_policies(),
        _ => chosen,
    };
    let inline_policy = iam
        .attach_policy
        .and_then(|policy| without_nulls(Value::Object(policy)).as_object().cloned());
    Role { policies, inline_policy }
}

impl Planner<'_> {
    /// The model of a declared group, with the sizes of a new one. `None` if a fault was reported.
    pub(super) fn resolve(
        &mut self,
        ground: &Ground,
        group: Declared<'_>,
        applied: Option<&GroupModel>,
    ) -> Option<GroupModel> {
        let spec = group.spec;
        let sizes = spec.sizes();
        let (fixed, launch) =
            (self.fixed(ground, group, applied), self.launch(ground, group, applied));
        let mut tags = ground.tags.clone();
        tags.extend(spec.tags.clone().unwrap_or_default());
        Some(GroupModel {
            name: spec.name.clone(),
            actual_name: applied.map_or(&spec.name, |applied| &applied.actual_name).clone(),
            fixed: fixed?,
            config: Config {
                scaling: Sizes { desired: sizes.desired.or(Some(sizes.min)), ..sizes },
                labels: spec.labels.clone().unwrap_or_default(),
                taints: spec.taints().into_iter().collect(),
                update: spec.update_config.unwrap_or_default(),
            },
            tags,
            launch: launch?,
            role: role(spec, applied, ground.layout.partition),
            memo: GroupMemo {
                sizes,
                chose_subnets: spec.placement().is_some(),
                chose_policies: spec
                    .iam
                    .iter()
                    .flat_map(|iam| &iam.attach_policy_arns)
                    .any(|arns| !arns.is_empty()),
            },
        })
    }

    fn fixed(
        &mut self,
        ground: &Ground,
        group: Declared<'_>,
        applied: Option<&GroupModel>,
    ) -> Option<Fixed> {
        let spec = group.spec;
        let was = applied.map(|applied| &applied.fixed);
        let spot = spec.spot.unwrap_or_default();
        let mut instance_types = spec.instance_types();
        // Order is a priority for on-demand groups only.
        let as_set = |types: &[String]| types.iter().cloned().collect::<BTreeSet<_>>();
        if let Some(was) =
            was.filter(|was| spot && as_set(&was.instance_types) == as_set(&instance_types))
        {
            instance_types.clone_from(&was.instance_types);
        }

        let topology = if spec.is_private() { Topology::Private } else { Topology::Public };
        let can_launch = |subnet: &Subnet| {
            self.zone_of(ground, subnet)
                .is_some_and(|zone| self.seen.catalog.offers(&instance_types, zone))
        };
        let subnets = match (spec.placement(), applied) {
            (Some(_), _) => self.chosen_subnets(ground, group, topology)?,
            (None, Some(GroupModel { fixed: was, memo, .. }))
                if !memo.chose_subnets
                    && was.is_private() == spec.is_private()
                    && (was.instance_types == instance_types
                        || was.subnets.iter().all(can_launch)) =>
            {
                was.subnets.clone()
            }
            (None, _) => ground
                .layout
                .exported(topology)
                .map(|(subnet, _)| subnet)
                .filter(can_launch)
                .collect(),
        };
        let fixed = Fixed { instance_types, spot, ami_type: ami_type(spec, was), subnets };
        (was == Some(&fixed) || self.check_launchable(ground, group, &fixed)).then_some(fixed)
    }

    fn chosen_subnets(
        &mut self,
        ground: &Ground,
        group: Declared<'_>,
        topology: Topology,
    ) -> Option<BTreeSet<Subnet>> {
        let (field, places) = group.spec.placement()?;
        let half = topology.word().to_lowercase();
        let mut subnets = BTreeSet::new();
        let mut is_sound = true;
        for (index, place) in places.iter().enumerate() {
            let in_zone =
                ground.layout.exported(topology).filter(|(_, subnet)| subnet.zone == *place);
            let in_zone: Vec<Subnet> = in_zone.map(|(subnet, _)| subnet).collect();
            let (message, help) =
                match (self.seen.network.subnets.get(place), ground.layout.by_id(place)) {
                    _ if !in_zone.is_empty() => {
                        subnets.extend(in_zone);
                        continue;
                    }
                    (None, _) => {
                        let zones = listed(
                            ground.layout.exported(topology).map(|(_, subnet)| &subnet.zone),
                        );
                        (
                            format!("the cluster has no {half} subnet `{place}`"),
                            format!("It has them in {zones}."),
                        )
                    }
                    (_, Subnet::Exported(other, _)) if other != topology => (
                        format!("{place} is not a {half} subnet"),
                        "Make privateNetworking agree with the subnets.".to_owned(),
                    ),
                    (Some(live), _)
                        if topology == Topology::Public && !live.gives_public_addresses =>
                    {
                        (
                            format!("{place} gives no public addresses"),
                            "Set privateNetworking: true, or turn on its MapPublicIpOnLaunch."
                                .to_owned(),
                        )
                    }
                    (_, subnet) => {
                        subnets.insert(subnet);
                        continue;
                    }
                };
            self.fault(&group.path.key(field).index(index), message, help);
            is_sound = false;
        }
        is_sound.then_some(subnets)
    }

    /// Whether EC2 could launch such a group, and its nodes could join. If not, it is reported.
    fn check_launchable(&mut self, ground: &Ground, group: Declared<'_>, fixed: &Fixed) -> bool {
        let (catalog, region) = (&self.seen.catalog, self.cluster.region());
        let path = group.path.key(if group.spec.instance_type.is_some() {
            "instanceType"
        } else {
            "instanceTypes"
        });
        let zones = fixed.subnets.iter().filter_map(|subnet| self.zone_of(ground, subnet));
        let lacking: Vec<String> = zones
            .filter(|zone| !catalog.offers(&fixed.instance_types, zone))
            .map(str::to_owned)
            .collect();
        let types = listed(&fixed.instance_types);
        if let Some(index) =
            fixed.instance_types.iter().position(|name| !catalog.offerings.contains_key(name))
        {
            let message = format!("EC2 does not offer {} in {region}", fixed.instance_types[index]);
            self.fault(&path.index(index), message, "Check the spelling, or choose another type.");
        } else if fixed.subnets.is_empty() {
            self.fault(
                &path,
                format!("no subnet of the cluster can launch all of {types}"),
                "Choose other types, or check privateNetworking.",
            );
        } else if !lacking.is_empty() {
            self.fault(
                &path,
                format!("EC2 does not offer all of {types} in {}", listed(lacking)),
                "Choose other types or zones.",
            );
        } else if fixed.is_private() && ground.lacks_way_out {
            let help = "They could not join. Turn on vpc.nat, or make the group public.";
            self.fault(
                &group.path.key("privateNetworking"),
                "with NAT disabled, private nodes have no way out",
                help,
            );
        } else {
            return true;
        }
        false
    }

    fn zone_of<'g>(&'g self, ground: &'g Ground, subnet: &Subnet) -> Option<&'g str> {
        match subnet {
            Subnet::Id(id) => self.seen.network.subnets.get(id).map(|subnet| subnet.zone.as_str()),
            exported => ground.layout.zone_of(exported),
        }
    }

    fn launch(
        &mut self,
        ground: &Ground,
        group: Declared<'_>,
        applied: Option<&GroupModel>,
    ) -> Option<Launch> {
        let spec = group.spec;
        let ssh = spec.ssh.clone().unwrap_or_default();
        let path = group.path.key("ssh");
        let key_name = if let Some(name) = &ssh.public_key_name {
            let key = Some(name.clone());
            if self.seen.key_pairs.iter().all(|pair| pair.name != *name)
                && applied.is_none_or(|applied| applied.launch.key_name != key)
            {
                let help = "Import it into EC2, or give publicKeyPath instead.";
                self.fault(
                    &path.key("publicKeyName"),
                    format!("{} has no key pair named `{name}`", self.cluster.region()),
                    help,
                );
                return None;
            }
            key
        } else if let Some(file) = ssh.key_file() {
            let read = self.seen.key_files.get(file)?.clone();
            let report = |reason: &String| {
                self.fault(
                    &path.key("publicKeyPath"),
                    format!("cannot use the key in {file}: {reason}"),
                    "Set publicKeyPath, publicKey or publicKeyName.",
                );
            };
            let key = read.inspect_err(report).ok()?;
            Some(self.key_name(&spec.name, key, applied))
        } else {
            let key = ssh
                .public_key
                .as_deref()
                .filter(|_| ssh.is_allowed())
                .and_then(|text| PublicKey::parse(text).ok());
            key.map(|key| self.key_name(&spec.name, key, applied))
        };
        let groups: BTreeSet<String> =
            ssh.source_security_group_ids.iter().flatten().cloned().collect();
        let sources = match (groups.is_empty(), spec.is_private()) {
            (false, _) => SshSources::Groups(groups),
            (true, true) => SshSources::Cidr(ground.layout.cidr.clone()),
            (true, false) => SshSources::Anywhere,
        };
        let blocks_pod_imds = spec.disable_pod_imds.unwrap_or_default();
        let is_bottlerocket = spec.ami_family() == Some(AmiFamily::Bottlerocket);
        Some(Launch {
            volume: Volume::of(spec),
            key_name,
            ssh: ssh.is_allowed().then_some(sources),
            allows_imds_v1: spec.disable_imds_v1 == Some(false),
            blocks_pod_imds,
            bottlerocket: if is_bottlerocket {
                spec.bottlerocket_settings()
            } else {
                Default::default()
            },
        })
    }
}
