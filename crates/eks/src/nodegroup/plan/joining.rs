//! What a group's nodes need of the cluster: admission for their role, and device plugins.

use keelctl_nodes::Support;
use keelctl_plan::{Input, StepId};

use super::group::Running;
use crate::apply::Op;
use crate::control_plane::planned::PlannedCluster;
use crate::live::cluster::LiveGroup;
use crate::nodegroup::apply::node_op::NodeOp;
use crate::nodegroup::apply::pool::Pool;
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::instance::{Accelerator, InstanceType};
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::model::node_role::NodeRoleSource;
use crate::nodegroup::template::node_role::{NODE_ROLE_OUTPUT, PROFILE_OUTPUT};
use crate::plan::Planner;

/// The account of EKS's images, in the regions that `registries.txt` does not list.
const USUAL_REGISTRY: &str = "602401143452";

fn registry(region: &str) -> String {
    let mut accounts =
        include_str!("registries.txt").lines().filter_map(|line| line.split_once(' '));
    let account =
        accounts.find(|(name, _)| *name == region).map_or(USUAL_REGISTRY, |(_, account)| account);
    format!("{account}.dkr.ecr.{region}.{}", keelctl_aws::domain(region))
}

impl<'a> Planner<'a> {
    /// The ARN of the role that a live group's nodes have.
    pub fn role_of(&self, group: &'a LiveGroup) -> Option<&'a String> {
        let outputs = &group.stack.outputs;
        let in_profile = || {
            self.seen
                .references
                .role_of(&NodeRoleSource::Profile(outputs.get(PROFILE_OUTPUT)?.clone()))
        };
        group
            .eks
            .as_ref()
            .map(|eks| &eks.role)
            .or(outputs.get(NODE_ROLE_OUTPUT))
            .or_else(in_profile)
    }

    /// Lets a self-managed group's role join, unless it may. `own_role` is that of the stack, if it has one.
    pub fn admit_group(
        &mut self,
        ground: &PlannedCluster,
        group: &GroupModel,
        own_role: Option<Input>,
    ) -> Option<StepId> {
        let given = self.seen.references.role_of(&group.fixed.role).cloned().map(Input::Known);
        let role = given.or(own_role).filter(|_| !group.fixed.is_managed())?;
        self.admit_nodes(
            ground,
            &self.group_address(&group.name).join("access"),
            &role,
            group.fixed.is_windows,
            Vec::new(),
        )
    }

    pub fn admit_running(
        &mut self,
        ground: &PlannedCluster,
        group: &Running<'a>,
    ) -> Option<StepId> {
        self.admit_group(ground, &group.wanted, self.role_of(group.live).cloned().map(Input::Known))
    }

    pub fn supports(&self, group: &GroupModel) -> Vec<(Support, Vec<String>)> {
        let declared = self.cluster.groups().find(|(_, spec)| spec.name == group.name);
        let in_template = declared
            .and_then(|(_, spec)| self.seen.machines.template_of(spec)?.instance_type.clone());
        let types: Vec<String> = group.instance_types().into_iter().chain(in_template).collect();
        let with = |accelerator| {
            let has_it = |name: &&String| {
                InstanceType::parse(name).and_then(InstanceType::accelerator) == Some(accelerator)
            };
            types.iter().filter(has_it).cloned().collect::<Vec<_>>()
        };
        let family = group.family().unwrap_or_default();
        let mut supports = vec![(Support::Neuron, with(Accelerator::Neuron))];
        // Bottlerocket has the plugin in its image, and the others have no drivers.
        if matches!(family, AmiFamily::AmazonLinux2023 | AmiFamily::AmazonLinux2) {
            supports.push((Support::Nvidia, with(Accelerator::Nvidia)));
        }
        supports.extend(
            group.fixed.has_efa.then(|| {
                (Support::Efa { registry: registry(self.cluster.region()) }, types.clone())
            }),
        );
        supports.retain(|(_, types)| !types.is_empty());
        supports.extend(family.is_windows().then_some((Support::Windows, Vec::new())));
        supports
    }

    /// Installs what `group` needs and `was` did not, as part of the change just added. It comes
    /// before the nodes, so that no node is of no use for want of it.
    pub fn support(
        &mut self,
        ground: &PlannedCluster,
        group: &GroupModel,
        was: Option<&GroupModel>,
    ) -> Vec<StepId> {
        let (had, address) = (
            was.map(|was| self.supports(was)).unwrap_or_default(),
            self.group_address(&group.name),
        );
        let pool = Pool {
            cluster: self.cluster.name().to_owned(),
            name: group.actual_name.clone(),
            kind: group.fixed.kind,
        };
        let mut steps = Vec::new();
        for (support, instance_types) in
            self.supports(group).into_iter().filter(|needed| !had.contains(needed))
        {
            let what = support.title();
            self.draft.note(&address, format!("{what} is set up, unless the cluster has it"));
            self.draft.needs_kubernetes(&address, format!("{what} would be set up"));
            let op =
                Op::Nodes { pool: pool.clone(), op: NodeOp::Install { support, instance_types } };
            let after: Vec<StepId> =
                ground.ready.iter().cloned().chain(self.ledger.doorway.clone()).collect();
            steps.push(self.step(format!("set up {what} for {}", group.name), after, op));
        }
        steps
    }
}
