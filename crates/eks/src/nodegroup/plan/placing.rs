//! Which instance types a group gets, in which subnets, and whether EC2 could launch that.

use std::collections::BTreeSet;

use keelctl_plan::listed;

use super::resolve::Declared;
use crate::control_plane::planned::PlannedCluster;
use crate::network::layout::Subnet;
use crate::network::topology::Topology;
use crate::nodegroup::image::Flavor;
use crate::nodegroup::model::group::{Fixed, GroupModel};
use crate::nodegroup::spec::selector::InstanceSelector;
use crate::plan::Planner;

fn as_set(types: &[String]) -> BTreeSet<&String> {
    types.iter().collect()
}

impl Planner<'_> {
    /// `None` if a fault was reported.
    pub fn place(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        applied: Option<&GroupModel>,
    ) -> Option<(Vec<String>, BTreeSet<Subnet>)> {
        let (spec, machines) = (group.spec, &self.seen.machines);
        let had = applied.map(GroupModel::instance_types).unwrap_or_default();
        let mut types = spec.instance_types();
        types
            .extend(machines.template_of(spec).and_then(|template| template.instance_type.clone()));
        // Order is a priority for on-demand groups only.
        if spec.spot == Some(true) && as_set(&had) == as_set(&types) {
            types.clone_from(&had);
        }
        if let Some(selector) = spec.selector() {
            let allowed = selector.pick(&machines.types, false);
            let is_unedited =
                applied.is_some_and(|applied| applied.selector.as_ref() == Some(selector));
            if let Some(name) = types.iter().find(|name| !allowed.contains(name)) {
                self.fault(
                    &group.path.key("instanceSelector"),
                    format!("the selector does not allow {name}"),
                    "Keep the selector or the list.",
                );
                return None;
            } else if types.is_empty()
                && is_unedited
                && had.iter().all(|name| allowed.contains(name))
            {
                types.clone_from(&had);
            }
        }

        let topology = if spec.is_private() { Topology::Private } else { Topology::Public };
        let can_launch = |subnet: &Subnet| {
            self.zone_of(ground, subnet).is_some_and(|zone| self.seen.catalog.offers(&types, zone))
        };
        // Adapters need a placement group, which is in one zone.
        let most = if spec.efa_enabled == Some(true) { 1 } else { usize::MAX };
        let subnets = match (spec.places(), applied) {
            (Some(_), _) => self.chosen_subnets(ground, group, topology)?,
            (None, Some(GroupModel { fixed: was, memo, .. }))
                if !memo.chose_subnets
                    && was.is_private() == spec.is_private()
                    && (was.has_efa || was.subnets.len() <= most)
                    && (had == types || had.is_empty() || was.subnets.iter().all(can_launch)) =>
            {
                was.subnets.clone()
            }
            (None, _) => ground
                .layout
                .exported(topology)
                .map(|(subnet, _)| subnet)
                .filter(can_launch)
                .take(most)
                .collect(),
        };
        if let Some(selector) = spec.selector().filter(|_| types.is_empty()) {
            types = self.selected(ground, group, selector, &subnets)?;
        }
        Some((types, subnets))
    }

    fn selected(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        selector: &InstanceSelector,
        subnets: &BTreeSet<Subnet>,
    ) -> Option<Vec<String>> {
        let mut types = selector.pick(&self.seen.machines.types, true);
        let zones: Vec<&str> =
            subnets.iter().filter_map(|subnet| self.zone_of(ground, subnet)).collect();
        types.retain(|name| {
            zones.iter().all(|zone| self.seen.catalog.offers(std::slice::from_ref(name), zone))
        });
        let most = group.spec.kind.most_instance_types();
        let (message, help) = match types.len() {
            0 => (
                format!("the selector finds no instance type in {}", listed(zones)),
                "Ask for less.".to_owned(),
            ),
            found if found > most => (
                format!("the selector finds {found} instance types"),
                format!("AWS takes at most {most}. Narrow it with `allow` or `deny`."),
            ),
            _ => return Some(types),
        };
        self.fault(&group.path.key("instanceSelector"), message, help);
        None
    }

    fn chosen_subnets(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        topology: Topology,
    ) -> Option<BTreeSet<Subnet>> {
        let (field, places) = group.spec.places()?;
        let (layout, half) = (&ground.layout, topology.word().to_lowercase());
        let (mut subnets, mut is_sound) = (BTreeSet::new(), true);
        for (index, place) in places.iter().enumerate() {
            let named = layout.named(topology, place);
            let is_in_other_half =
                Topology::BOTH.into_iter().any(|other| layout.named(other, place).len() == 1);
            let (message, help) = match self.seen.network.subnets.get(place) {
                _ if group.spec.is_managed()
                    && named.iter().any(|it| matches!(it, Subnet::Local(..))) =>
                {
                    (
                        format!("{place} is in a local zone"),
                        "Only self-managed groups can be.".to_owned(),
                    )
                }
                _ if !named.is_empty() => {
                    subnets.extend(named);
                    continue;
                }
                _ if is_in_other_half => (
                    format!("{place} is not a {half} subnet"),
                    "Make privateNetworking agree with the subnets.".to_owned(),
                ),
                None => {
                    let zones = listed(
                        layout
                            .exported(topology)
                            .chain(layout.local(topology))
                            .map(|(_, subnet)| &subnet.zone),
                    );
                    (
                        format!("the cluster has no {half} subnet `{place}`"),
                        format!("It has them in {zones}."),
                    )
                }
                Some(live) if topology == Topology::Public && !live.gives_public_addresses => (
                    format!("{place} gives no public addresses"),
                    "Set privateNetworking: true, or turn on its MapPublicIpOnLaunch.".to_owned(),
                ),
                Some(_) => {
                    subnets.insert(Subnet::Id(place.clone()));
                    continue;
                }
            };
            self.fault(&group.path.key(field).index(index), message, help);
            is_sound = false;
        }
        is_sound.then_some(subnets)
    }

    /// Whether EC2 could launch such a group, and its nodes could join. If not, it is reported.
    pub fn check_launchable(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        (fixed, flavor): (&Fixed, Flavor),
        types: &[String],
    ) -> Option<()> {
        let (catalog, region, spec) = (&self.seen.catalog, self.cluster.region(), group.spec);
        let path = match spec.single_type() {
            Some(_) => group.path.key("instanceType"),
            None if spec.is_managed() => group.path.key("instanceTypes"),
            None => group.path.key("instancesDistribution").key("instanceTypes"),
        };
        let zones = fixed.subnets.iter().filter_map(|subnet| self.zone_of(ground, subnet));
        let lacking: Vec<String> =
            zones.filter(|zone| !catalog.offers(types, zone)).map(str::to_owned).collect();
        let (all, private) = (listed(types), group.path.key("privateNetworking"));
        let is_retired = fixed.ami_type.is_some()
            && flavor.family.last_version().is_some_and(|last| last < ground.version);
        if let Some(index) = types.iter().position(|name| !catalog.offerings.contains_key(name)) {
            let message = format!("EC2 does not offer {} in {region}", types[index]);
            self.fault(&path.index(index), message, "Check the spelling, or choose another type.");
        } else if fixed.subnets.is_empty() {
            self.fault(
                &path,
                format!("no subnet of the cluster can launch all of {all}"),
                "Choose other types, or check privateNetworking.",
            );
        } else if !lacking.is_empty() {
            self.fault(
                &path,
                format!("EC2 does not offer all of {all} in {}", listed(lacking)),
                "Choose other types or zones.",
            );
        } else if ground.is_fully_private && !spec.is_private() {
            self.fault(
                &private,
                "a fully private cluster has only private nodes",
                "Set privateNetworking: true.",
            );
        } else if fixed.is_private() && ground.lacks_way_out {
            self.fault(
                &private,
                "with NAT disabled, private nodes have no way out",
                "They could not join. Turn on vpc.nat, or make the group public.",
            );
        } else if is_retired {
            self.no_image(group, flavor.family, ground.version);
        } else {
            return Some(());
        }
        None
    }

    fn zone_of<'g>(&'g self, ground: &'g PlannedCluster, subnet: &Subnet) -> Option<&'g str> {
        match subnet {
            Subnet::Id(id) => self.seen.network.subnets.get(id).map(|subnet| subnet.zone.as_str()),
            exported => ground.layout.zone_of(exported),
        }
    }
}
