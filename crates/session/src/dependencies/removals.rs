//! Before a stack's resource goes, looking at who uses it.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_eks::{Cluster, EksKind, Removal, User, Users, Wanted};
use keelctl_kind::is_distinctive;
use keelctl_plan::{Action, Address, Change, Section, Target};
use keelctl_stack::{LiveResource, Regions, StackOp};

use super::deletions::Owner;
use super::order::{Order, changes_of, deletes, steps_of};
use crate::op::Graph;
use crate::{Error, Manifests};

async fn removal(
    regions: &Regions,
    section: &Section,
    step: usize,
) -> Result<Option<(usize, Removal)>, Error> {
    let stacks = regions.get(&section.target.region).await;
    Ok(Removal::read(&stacks, section).await?.map(|it| (step, it)))
}

async fn users(regions: &Regions, region: &str, removals: &[Removal]) -> Result<Users, Error> {
    // IAM is the same in every region.
    let here = |it: &Removal| match it.target.region == region {
        true => it.wanted(),
        false => Wanted { roles: it.wanted().roles, ..Wanted::default() },
    };
    let wanted = removals.iter().map(here).fold(Wanted::default(), Wanted::and);
    Ok(Users::read(regions.get(region).await.aws(), wanted).await?)
}

/// Gives the stacks that go whole.
pub(super) async fn guard_stacks(
    regions: &Regions,
    plan: &mut Graph,
    manifests: &Manifests,
    order: &mut Order,
) -> Result<Vec<Owner>, Error> {
    let mut reads = Vec::new();
    for (at, step) in plan.steps.iter().enumerate() {
        let section = plan.sections.iter().find(|section| section.target == step.target);
        if let (Some(StackOp::Delete(_) | StackOp::Deploy(_)), Some(it)) = (step.op.get(), section)
        {
            reads.push(removal(regions, it, at));
        }
    }
    let (steps, removals): (Vec<usize>, Vec<Removal>) =
        try_join_all(reads).await?.into_iter().flatten().unzip();
    if removals.is_empty() {
        return Ok(Vec::new());
    }
    let own_regions = removals.iter().map(|it| it.target.region.as_str());
    let names: BTreeSet<_> =
        own_regions.chain(manifests.documents::<EksKind>().iter().map(|it| it.region())).collect();
    let mut reads = Vec::new();
    for region in &names {
        reads.push(users(regions, region, &removals));
    }
    let users: BTreeMap<_, _> = names.iter().copied().zip(try_join_all(reads).await?).collect();

    for (step, stack) in steps.into_iter().zip(&removals) {
        let mut guard = Guard { plan, manifests, order, removals: &removals, stack, step };
        let staying: Vec<_> = stack.going.iter().map(|it| guard.staying(it, &users)).collect();
        for section in plan.sections.iter_mut().filter(|it| it.target == stack.target) {
            stack.report(section, &staying);
            if let Some(users) = users.get(stack.target.region.as_str()) {
                stack.report_denial(section, users);
            }
        }
    }
    let deleted = removals.iter().filter(|it| it.is_deleted);
    Ok(deleted.map(|it| Owner::of(&it.target, &it.going)).collect())
}

/// Orders one stack's removals behind those who let go of them.
pub(super) struct Guard<'a> {
    pub(super) plan: &'a Graph,
    pub(super) manifests: &'a Manifests,
    pub(super) order: &'a mut Order,
    pub(super) removals: &'a [Removal],
    pub(super) stack: &'a Removal,
    /// The step that takes its resources away.
    pub(super) step: usize,
}

impl Guard<'_> {
    /// Those who would still use `resource` when it goes.
    pub(super) fn staying(
        &mut self,
        resource: &LiveResource,
        users: &BTreeMap<&str, Users>,
    ) -> Vec<User> {
        let Some(id) = &resource.physical_id else { return Vec::new() };
        let stack = self.stack;
        let Some(sort) = stack.sort_of(resource) else { return Vec::new() };
        let mut staying = self.naming_clusters(id, sort);
        for (region, users) in users {
            if *region != self.stack.target.region && !sort.roles {
                continue;
            }
            for user in stack.users_of(resource, users) {
                let follows = stack.replaces(resource) && self.is_replanned(user, region);
                if !stack.is_own(user, region) && !follows && !self.lets_go(user, region, id) {
                    staying.push(user.clone());
                }
            }
        }
        staying
    }

    /// The clusters that stay, and whose files name the thing, whatever they do with it.
    fn naming_clusters(&self, id: &str, sort: Wanted) -> Vec<User> {
        let clusters = self.manifests.documents::<EksKind>().iter().filter(|cluster| {
            (sort.roles || cluster.region() == self.stack.target.region)
                && cluster.target() != self.stack.target
                && !deletes(self.plan, &cluster.target())
                && names(&cluster.texts(), id, &self.stack.account)
        });
        let user = |cluster: &Cluster| User {
            cluster: Some(cluster.name().to_owned()),
            address: cluster.target().address,
            physical_ids: Vec::new(),
            is_in_stack: false,
        };
        clusters.map(user).collect()
    }

    /// Whether `user` is a group of this run that changes too, and so can move to a replacement.
    fn is_replanned(&self, user: &User, region: &str) -> bool {
        let target = Target { address: user.address.clone(), region: region.into() };
        user.cluster.is_none() && changes_of(self.plan, &target).next().is_some()
    }

    /// Has the stack wait for all steps of `target`. False if one of them needs the stack first.
    fn follow(&mut self, target: &Target) -> bool {
        self.order.order_all(&steps_of(self.plan, target), &[self.step])
    }

    /// Whether `user` is gone, or done with `id`, by the time that the stack's step starts.
    fn lets_go(&mut self, user: &User, region: &str, id: &str) -> bool {
        let takes_user = |other: &&Removal| {
            let mut ids = other.going.iter().filter_map(|it| it.physical_id.as_ref());
            other.target.region == region && ids.any(|it| user.physical_ids.contains(it))
        };
        if let Some(other) = self.removals.iter().find(takes_user) {
            return self.follow(&other.target);
        }
        let whole = user.cluster.as_ref().map(|name| Address::new("cluster", name));
        let target =
            Target { address: whole.unwrap_or(user.address.clone()), region: region.into() };
        let is_in_files = self
            .manifests
            .documents::<EksKind>()
            .iter()
            .any(|it| it.target() == target && names(&it.texts(), id, &self.stack.account));
        if deletes(self.plan, &target) {
            // Where the stack also reads the cluster, it goes between the nodes and the control
            // plane, which only the control plane itself cannot do without.
            return self.follow(&target)
                || (user.cluster.is_some() && user.address != target.address);
        }
        let is_given_up = changes_of(self.plan, &target).any(|it| gives_up(it, user, id));
        is_given_up && !is_in_files && self.follow(&target)
    }
}

/// Whether one of `texts` is this physical ID, or the ARN of the role, profile or key that has it.
fn names(texts: &[&str], id: &str, account: &str) -> bool {
    let is_arn = |text: &str| {
        [":role/", ":instance-profile/", ":key/"].iter().any(|kind| text.contains(kind))
            && text.rsplit('/').next() == Some(id)
            && text.split(':').nth(4) == Some(account)
    };
    texts.iter().any(|text| (*text == id && is_distinctive(id)) || is_arn(text))
}

/// Whether `change` removes `user`, or moves it off `id`.
fn gives_up(change: &Change, user: &User, id: &str) -> bool {
    // A successor group is called after the file's name, with a dash and six digits.
    let rest = user.address.as_str().strip_prefix(change.address.as_str());
    let is_about_it =
        rest.is_some_and(|it| it.is_empty() || (it.len() == 7 && it.starts_with('-')));
    // A plan shows a thing by its ID, its ARN, or for a policy its name alone.
    let name = id.rsplit('/').next().unwrap_or(id);
    let has = |value: &serde_json::Value| {
        let text = value.to_string();
        [format!("\"{name}\""), format!("/{name}\"")].iter().any(|it| text.contains(it))
    };
    // The name of a role that has a policy does not tell its address.
    (is_about_it || id.contains(":policy/"))
        && (change.action == Action::Delete
            || change.fields.iter().any(|it| has(&it.before) && !has(&it.after)))
}
