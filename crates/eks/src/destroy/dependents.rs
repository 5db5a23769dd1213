//! Deleting what hangs on a cluster, along with it. Nothing here needs the Kubernetes API.

use keelctl_plan::{Action, Address, Change, StepId, count, listed};
use keelctl_stack::{Deletion, LiveStack, StackOp};

use super::observe::Dependents;
use crate::apply::Op;
use crate::apply::item::ItemOp;
use crate::draft::Draft;
use crate::fargate::apply::FargateOp;
use crate::item_stack::kind::ItemStack;
use crate::live::cluster::Live;
use crate::names;
use crate::options::Options;
use crate::pod_roles::apply::PodRoleOp;

fn parts<'a>(cluster: &'a str, live: &'a Live) -> impl Iterator<Item = (ItemStack, &'a LiveStack)> {
    live.other_stacks.iter().filter_map(move |stack| Some((ItemStack::of(stack, cluster)?, stack)))
}

impl Draft {
    pub fn refuse_for_dependents(&mut self, cluster: &str, live: &Live, dependents: &Dependents) {
        for part in dependents.capabilities.iter().cloned().map(ItemStack::Capability) {
            if !live.other_stacks.iter().any(|stack| part.is_in(stack, cluster)) {
                let reason = "it was made by neither eksctl nor keelctl, and EKS deletes no cluster that has a capability";
                let hint = "Delete it with the tool that made it, then run this again.";
                self.refuse(&part.address(cluster), reason, hint);
            }
        }
        if let instances @ [_, ..] = &dependents.karpenter_instances[..] {
            let reason = format!(
                "{} that it launched would outlive the cluster: {}",
                count(instances.len(), "instance"),
                listed(instances.iter().take(5))
            );
            let hint =
                "Run `kubectl delete nodepools --all`, or terminate them, then run this again.";
            self.refuse(&ItemStack::Karpenter.address(cluster), reason, hint);
        }
    }

    /// Gives the steps that the cluster's stack waits for, `groups` among them. Pods keep their roles
    /// for as long as they have somewhere to run.
    pub fn delete_dependents(
        &mut self,
        cluster: &str,
        (live, dependents): (&Live, &Dependents),
        options: &Options,
        groups: Vec<StepId>,
    ) -> Vec<StepId> {
        let address = names::cluster_address(cluster);
        let mut profile = None;
        for name in &dependents.profiles {
            let op = FargateOp::Delete(name.clone());
            profile = Some(self.delete_object(
                cluster,
                address.join("fargateprofile").join(name),
                profile,
                op,
            ));
        }
        let mut done: Vec<_> = groups.into_iter().chain(profile).collect();
        // Each wave holds what the ones before it use.
        let waves: [fn(&ItemStack) -> bool; 3] = [
            |part| matches!(part, ItemStack::Capability(_)),
            |part| {
                !matches!(
                    part,
                    ItemStack::Capability(_) | ItemStack::Karpenter | ItemStack::AutoModeRole
                )
            },
            |part| *part == ItemStack::Karpenter,
        ];
        for is_in_wave in waves {
            let after = done.clone();
            for (part, stack) in parts(cluster, live).filter(|(part, _)| is_in_wave(part)) {
                done.push(self.delete_part(cluster, part.address(cluster), stack, options, &after));
            }
        }
        for stack in &dependents.empty_stacks {
            done.push(self.delete_part(cluster, address.join(&stack.name), stack, options, &[]));
        }
        // Once the cluster is gone, nothing tells which provider was its own.
        let (oidc, after) = (address.join("oidc"), done.clone());
        for arn in &dependents.oidc {
            let id = arn.rsplit('/').next().unwrap_or(arn);
            let address = if dependents.oidc.len() == 1 { oidc.clone() } else { oidc.join(id) };
            done.push(self.delete_object(
                cluster,
                address,
                after.clone(),
                PodRoleOp::DeleteOidc(arn.clone()),
            ));
        }
        for kind in &dependents.unread {
            self.notice(
                &address,
                format!("AWS would not say whether it has {kind}; none is deleted"),
            );
        }
        done
    }

    /// Auto Mode's nodes go with the control plane, so their role goes after it.
    pub fn delete_last_roles(
        &mut self,
        cluster: &str,
        live: &Live,
        options: &Options,
        after: &[StepId],
    ) {
        for (part, stack) in
            parts(cluster, live).filter(|(part, _)| *part == ItemStack::AutoModeRole)
        {
            self.delete_part(cluster, part.address(cluster), stack, options, after);
        }
    }

    fn delete_part(
        &mut self,
        cluster: &str,
        address: Address,
        stack: &LiveStack,
        options: &Options,
        after: &[StepId],
    ) -> StepId {
        let op = StackOp::Delete(Deletion::of(stack, options.role.clone()));
        self.delete(cluster, address, after.to_vec(), op.into())
    }

    fn delete_object(
        &mut self,
        cluster: &str,
        address: Address,
        after: impl IntoIterator<Item = StepId>,
        op: impl Into<ItemOp>,
    ) -> StepId {
        self.delete(cluster, address, after, Op::item(cluster, op))
    }

    fn delete(
        &mut self,
        cluster: &str,
        address: Address,
        after: impl IntoIterator<Item = StepId>,
        op: Op,
    ) -> StepId {
        let title = format!(
            "delete {}",
            address.relative_to(&names::cluster_address(cluster)).unwrap_or_default()
        );
        self.show(Change::new(address, Action::Delete));
        self.check(title, after, op)
    }
}
