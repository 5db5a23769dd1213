//! Planning edits to a live cluster's VPC and control plane.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Change, Input, StepId, listed};
use keelctl_stack::LiveStack;

use super::ground::StackOutputs;
use super::stacks::{drifted_tags, is_ours, retagged, tags_now};
use super::{Ground, Planner};
use crate::Op;
use crate::model::{
    ClusterModel, Endpoints, Layout, LogType, Network, Setting, Settings, Subnet, Topology,
};
use crate::names::{self, tag};
use crate::observe::ControlPlane;
use crate::spec::{NatMode, SupportType, VersionChoice};
use crate::version::Version;

/// What a field should be. Omitted from a declared section, it returns to its default if the
/// template set it, and is otherwise someone else's to set.
fn wanted<T: PartialEq>(in_file: Option<Option<T>>, applied: T, live: T, default: T) -> T {
    match in_file {
        Some(Some(value)) => value,
        Some(None) if applied != default => default,
        _ => live,
    }
}

impl Planner<'_> {
    pub(super) fn wanted_settings(&self, applied: &Settings, live: &Settings) -> Settings {
        let config = &self.cluster.config;
        let default = Settings::default();
        let endpoints = config.vpc.as_ref().map(|vpc| vpc.cluster_endpoints.unwrap_or_default());
        let logging = config.cloud_watch.as_ref().map(|section| {
            let choices = section.cluster_logging.as_ref()?.enable_types.as_ref()?;
            Some(
                choices
                    .iter()
                    .flat_map(|choice| LogType::chosen_by(*choice))
                    .copied()
                    .collect::<BTreeSet<_>>(),
            )
        });
        let support = config.upgrade_policy.as_ref().map(|policy| policy.support_type);
        // Only the file's own word opens a cluster to the internet.
        let public = endpoints.and_then(|it| it.public_access).unwrap_or(live.endpoints.public);
        let private = wanted(
            endpoints.map(|it| it.private_access),
            applied.endpoints.private,
            live.endpoints.private,
            false,
        );
        Settings {
            // One endpoint has to stay.
            endpoints: Endpoints { public, private: private || !public },
            logging: wanted(
                logging,
                applied.logging.clone(),
                live.logging.clone(),
                default.logging,
            ),
            support: wanted(support, applied.support, live.support, default.support),
        }
    }

    pub(super) fn edit_cluster(&mut self, stack: &LiveStack) -> Option<Ground> {
        let address = self.address();
        let applied = self.applied_cluster(stack)?;
        let live = self.resting_control_plane(stack)?;
        self.draft.templates.insert(stack.name.clone(), self.template_of(stack));
        let layout = self.seen.network.layout(self.cluster, &stack.outputs);

        let settings = self.wanted_settings(&applied.settings, &live.settings);
        let endpoints = self
            .cluster
            .config
            .vpc
            .as_ref()
            .and_then(|vpc| vpc.cluster_endpoints)
            .unwrap_or_default();
        if endpoints.private_access == Some(false) && settings.endpoints.private {
            let path = FieldPath::dotted("vpc.clusterEndpoints.privateAccess");
            self.fault(
                &path,
                "the cluster would have no endpoint, since its public one is off",
                "Set publicAccess: true too.",
            );
        }
        let version = self.wanted_version(live, settings.support);
        let network = self.wanted_network(&applied, &layout);
        let tags = self.cluster.config.metadata.tags.clone().unwrap_or_else(|| {
            if !applied.tags.is_empty() {
                self.notice(
                    &address,
                    "its tags are not in these files; left alone (`tags: {}` removes them)",
                );
            }
            applied.tags.clone()
        });
        let drifted = drifted_tags(
            self.cluster.config.metadata.tags.as_ref().unwrap_or(&Default::default()),
            &applied.tags,
            &live.tags,
        );

        let now = ClusterModel {
            version: live.version,
            settings: live.settings.clone(),
            tags: tags_now(&applied.tags, &drifted, &live.tags),
            ..applied.clone()
        };
        let wanted = ClusterModel { version, settings, network, tags, ..applied.clone() };
        let is_adopted = !is_ours(stack, self.cluster.name());
        let mut control_plane = Change::new(address.clone(), Action::Update)
            .with_fields(now.fields().diff(&wanted.fields()));
        control_plane.notes.extend(
            is_adopted.then(|| format!("stack {} is adopted, and gets our tags", stack.name)),
        );
        if !control_plane.fields.is_empty() || is_adopted {
            self.change(control_plane);
        }
        let vpc = applied
            .network
            .as_ref()
            .zip(wanted.network.as_ref())
            .map(|(a, w)| a.fields().diff(&w.fields()));
        let vpc = vpc
            .filter(|fields| !fields.is_empty())
            .map(|fields| Change::new(address.join("vpc"), Action::Update).with_fields(fields));
        let serves = vpc.as_ref().map_or(address, |change| change.address.clone());
        vpc.into_iter().for_each(|change| self.change(change));

        let mut ready = None;
        let next = ClusterModel {
            network: wanted.network.clone(),
            tags: wanted.tags.clone(),
            ..applied.clone()
        };
        if next != applied || is_adopted {
            let template =
                self.patched(&serves, stack, &applied.render(), &next.render_after(Some(&applied)));
            let mut tags = retagged(stack.tags.clone(), &applied.tags, &next.tags);
            if is_adopted {
                tags.extend(names::cluster_stack_tags(self.cluster.name()));
            }
            let title = if next.network == applied.network { "update tags" } else { "update VPC" };
            ready = Some(self.update_stack(
                title.to_owned(),
                Vec::new(),
                (&serves, stack),
                template,
                Some(tags),
            ));
        }
        if !drifted.is_empty() {
            ready = Some(self.step(
                "restore tags",
                ready,
                Op::Tag { arn: live.arn.clone(), tags: drifted },
            ));
        }
        if version != live.version {
            let op = Op::Upgrade { cluster: live.name.clone(), version };
            ready = Some(self.step(format!("upgrade control plane to {version}"), ready, op));
        }
        let mut closing = None;
        for setting in
            wanted.settings.each().into_iter().filter(|setting| !live.settings.has(setting))
        {
            match setting {
                Setting::Endpoints(Endpoints { public: false, .. }) => closing = Some(setting),
                _ => ready = self.change_setting(setting, ready.into_iter().collect()),
            }
        }

        let is_without_nat = |network: &Option<Network>| {
            network.as_ref().is_some_and(|it| it.nat == NatMode::Disable)
        };
        let is_owed = !live.tags.contains_key(tag::DEFAULT_ADDONS);
        let known = |value: &Option<String>| Input::Known(value.clone().unwrap_or_default());
        Some(Ground {
            goal: version,
            endpoint: known(&live.server),
            authority: known(&live.authority),
            service_cidr: known(&live.service_cidr),
            authentication: live.authentication,
            is_fully_private: stack
                .outputs
                .get("ClusterFullyPrivate")
                .is_some_and(|it| it == "true"),
            is_auto_mode: false,
            fargate_role: stack
                .outputs
                .get("FargatePodExecutionRoleARN")
                .cloned()
                .map(Input::Known),
            outputs: StackOutputs { known: stack.outputs.clone(), step: None },
            layout,
            tags: wanted.tags,
            version,
            is_version_named: matches!(
                self.cluster.config.metadata.version(),
                Some(VersionChoice::Exactly(_))
            ),
            lacks_way_out: is_without_nat(&wanted.network) && !is_without_nat(&applied.network),
            owed_addons: if is_owed { applied.default_addons } else { Vec::new() },
            ready,
            closing,
        })
    }

    fn applied_cluster(&mut self, stack: &LiveStack) -> Option<ClusterModel> {
        let read = ClusterModel::read(&self.template_of(stack), self.cluster.name());
        read.inspect_err(|reason| self.unreadable(&self.address(), stack, reason)).ok()
    }

    /// One step for one kind of update: through the template, unless that says so already.
    pub(super) fn change_setting(
        &mut self,
        setting: Setting,
        after: Vec<StepId>,
    ) -> Option<StepId> {
        let (address, stack) = (self.address(), self.seen.live.stack.as_ref()?);
        let title = format!("update {}", setting.name());
        let applied = self.applied_cluster(stack)?;
        if applied.settings.has(&setting) {
            return Some(self.step(title, after, Op::Configure { cluster: applied.name, setting }));
        }
        let mut next = applied.clone();
        next.settings.set(setting);
        let template =
            self.patched(&address, stack, &applied.render(), &next.render_after(Some(&applied)));
        Some(self.update_stack(title, after, (&address, stack), template, None))
    }

    fn wanted_version(&mut self, live: &ControlPlane, support: SupportType) -> Version {
        let (current, address) = (live.version, self.address());
        let wanted = match self.cluster.config.metadata.version() {
            Some(VersionChoice::Exactly(version)) => version,
            _ => current,
        };
        let path = FieldPath::dotted("metadata.version");
        let behind: Vec<_> = self
            .seen
            .live
            .eks_groups()
            .filter(|group| group.version.is_some_and(|v| v < current))
            .map(|g| &g.name)
            .collect();
        if wanted < current {
            let hint = format!("Set metadata.version to \"{current}\", or leave it out.");
            self.refuse(
                &address,
                format!("it runs Kubernetes {current}, and cannot go back to {wanted}"),
                hint,
            );
        } else if wanted > current.next() {
            let help = format!(
                "EKS goes one minor version at a time. Apply \"{}\" first.",
                current.next()
            );
            self.fault(
                &path,
                format!("the cluster runs {current}, and cannot go straight to {wanted}"),
                help,
            );
        } else if wanted > current && !behind.is_empty() {
            let help = format!("Apply version \"{current}\" with those groups in the files first.");
            self.fault(
                &path,
                format!("the nodes of {} are not on {current} yet", listed(behind)),
                help,
            );
        } else if (wanted == current && support == live.settings.support)
            || self.check_version(wanted, support)
        {
            return wanted;
        }
        current
    }

    fn wanted_network(&mut self, applied: &ClusterModel, layout: &Layout) -> Option<Network> {
        let (config, address) = (&self.cluster.config, self.address().join("vpc"));
        const NEW_CLUSTER: &str =
            "keelctl never replaces one. Put the value back, or make a cluster of another name.";
        if let Some(cidr) = config
            .vpc
            .as_ref()
            .and_then(|vpc| vpc.cidr())
            .filter(|cidr| cidr.to_string() != layout.cidr)
        {
            let reason = format!(
                "changing vpc.cidr from {} to {cidr} would replace the control plane",
                layout.cidr
            );
            self.refuse(&address, reason, NEW_CLUSTER);
        }
        // Their order mattered only when the subnets were cut.
        let zones: BTreeSet<&String> =
            layout.public.iter().chain(&layout.private).map(|subnet| &subnet.zone).collect();
        if let Some(wanted) =
            config.zones().filter(|wanted| wanted.iter().collect::<BTreeSet<_>>() != zones)
        {
            let reason = format!(
                "changing availabilityZones from {} to {} would replace the control plane",
                listed(&zones),
                listed(wanted)
            );
            self.refuse(&address, reason, NEW_CLUSTER);
        }

        let Some(vpc) = &config.vpc else { return applied.network.clone() };
        let Some(network) = &applied.network else {
            if vpc.nat_mode().is_some()
                || vpc.auto_allocate_ipv6.is_some()
                || vpc.hostname_type.is_some()
            {
                let hint = "Remove nat, autoAllocateIPv6 and hostnameType from `vpc`.";
                self.refuse(
                    &address,
                    "this VPC is not in the cluster's stack, or not laid out as keelctl does it",
                    hint,
                );
            }
            return None;
        };
        let nat = vpc.nat_mode().unwrap_or_default();
        let is_private =
            |id: &String| matches!(layout.by_id(id), Subnet::Exported(Topology::Private, _));
        let stranded: Vec<_> = self
            .seen
            .live
            .eks_groups()
            .filter(|group| group.subnets.iter().any(is_private))
            .map(|g| &g.name)
            .collect();
        if nat == NatMode::Disable && network.nat != nat && !stranded.is_empty() {
            let reason = format!(
                "without NAT, the private nodes of {} would lose their way out",
                listed(stranded)
            );
            self.refuse(
                &address,
                reason,
                "Move or remove those groups in one apply, and disable NAT in the next.",
            );
        }
        Some(Network {
            nat,
            ipv6: vpc.auto_allocate_ipv6.unwrap_or_default(),
            hostname_type: vpc.hostname_type.unwrap_or_default(),
            ..network.clone()
        })
    }
}

impl<'a> Planner<'a> {
    fn resting_control_plane(&mut self, stack: &LiveStack) -> Option<&'a ControlPlane> {
        let address = self.address();
        let start_over = "`keelctl destroy` removes what is left; then apply again.";
        match &self.seen.live.control_plane {
            None => self.refuse(
                &address,
                format!("stack {} is there, but its EKS cluster is gone", stack.name),
                start_over,
            ),
            Some(live) if live.status == "FAILED" => {
                self.refuse(
                    &address,
                    format!("EKS says that the control plane has FAILED: {}", listed(&live.issues)),
                    start_over,
                );
            }
            Some(live) if live.is_busy() => {
                let note =
                    format!("it is {}: wait for that to end, then plan the rest", live.status);
                self.change(Change::new(address, Action::Wait).note(note));
                self.step(
                    "wait for the control plane",
                    [],
                    Op::AwaitRest { cluster: live.name.clone(), group: None },
                );
            }
            Some(live) => return Some(live),
        }
        None
    }
}
