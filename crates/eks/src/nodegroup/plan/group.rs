//! Which stack should carry a declared group, and what becomes of the others.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, StepId, count};
use keelctl_stack::{Base, Course, Tags};
use serde_json::Value;

use super::estate::{Estate, Heir};
use super::pods::{Members, Outcome};
use super::resolve::{Declared, wanted_scaling};
use crate::apply::Op;
use crate::control_plane::planned::PlannedCluster;
use crate::live::cluster::LiveGroup;
use crate::live::eks::EksGroup;
use crate::names;
use crate::names::tag;
use crate::nodegroup::apply::node_op::{JoiningGroup, NodeOp};
use crate::nodegroup::apply::nodes::NodeWait;
use crate::nodegroup::apply::pool::Pool;
use crate::nodegroup::apply::tuning::Tuning;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::model::resize::ResizeIntent;
use crate::nodegroup::spec::group::{NodeGroup, Sizes};
use crate::nodegroup::spec::taint::Taint;
use crate::nodegroup::template::launch::launch_data;
use crate::nodegroup::template::node_role::NODE_ROLE_OUTPUT;
use crate::plan::Planner;
use crate::stacks::retagged;

/// A declared group's nodes, for the steps that need them.
pub struct Nodes {
    /// The step after which they are Ready.
    pub ready: StepId,
    pub is_changed: bool,
    pub size: u32,
    pub is_windows: bool,
    /// The size and taints of its self-managed forms now, which only their templates tell.
    pub before: Vec<(u32, BTreeSet<Taint>)>,
    pub taints: BTreeSet<Taint>,
    pub key_name: Option<String>,
}

/// A group that has machines, with what its template says and what the file wants of it.
pub struct Running<'a> {
    pub live: &'a LiveGroup,
    /// As the cloud has them.
    pub sizes: Sizes,
    pub applied: GroupModel,
    pub wanted: GroupModel,
}

impl Running<'_> {
    /// The resize that a killed run began, unless the template has caught up with it.
    pub fn unfinished_resize(&self) -> Option<ResizeIntent> {
        let intent = ResizeIntent::parse(self.live.resize_mark()?)?;
        (intent.recorded == self.applied.memo.sizes).then_some(intent)
    }

    /// The sizes that an edit starts from: those that it would have if no run had been cut short.
    pub fn settled_sizes(&self) -> Sizes {
        self.unfinished_resize().map_or(self.sizes, |intent| intent.undone(self.sizes))
    }
}

/// What was planned for the stack that carries a group.
pub struct Carried {
    pub model: GroupModel,
    pub size: u32,
    /// The last step that changes it.
    pub last: Option<StepId>,
    /// The role in a new stack, if that does not admit it itself.
    pub role: Option<Input>,
}

impl<'a> Planner<'a> {
    pub fn group(
        &mut self,
        ground: &PlannedCluster,
        path: &FieldPath,
        spec: &NodeGroup,
    ) -> Option<Nodes> {
        let (group, address) = (Declared { path, spec }, self.group_address(&spec.name));
        // After an interrupted replacement, there are two.
        let members: Vec<&LiveGroup> =
            self.seen.live.groups.iter().filter(|live| live.declared_name == spec.name).collect();
        if members.iter().filter(|member| !self.is_plannable(&address, member)).count() > 0 {
            return None;
        }
        // A group that is not at rest may be rolling, or be the new place for this one's pods.
        let is_busy = |it: &LiveGroup| {
            Course::of(Some(&it.stack)) == Course::Rest
                || it.eks.as_ref().is_some_and(EksGroup::is_busy)
        };
        let mut declared = self.seen.live.groups.iter().filter(|it| self.is_declared(it));
        if members.iter().any(|it| it.sizes().is_some()) && declared.any(is_busy) {
            return None;
        }
        let running = self.running(ground, group, &members)?;
        let keeper = running.iter().rfind(|it| it.wanted.fixed == it.applied.fixed);
        let predecessor =
            running.iter().max_by_key(|it| it.sizes.size()).filter(|_| keeper.is_none());
        let Carried { model, size, last, role } = match keeper {
            Some(keeper) => self.edit_group(ground, group, keeper),
            None => self.create_group(ground, group, predecessor, &members)?,
        };
        keeper.into_iter().for_each(|keeper| self.expect_support(keeper));
        let admitted = match keeper {
            Some(keeper) => self.admit_running(ground, keeper),
            None => self.admit_group(ground, &model, role),
        };
        let pool = Pool {
            cluster: self.cluster.name().to_owned(),
            name: model.actual_name.clone(),
            kind: spec.kind,
        };
        let others: Vec<_> =
            members.into_iter().filter(|member| member.actual_name != pool.name).collect();
        let is_changed = last.is_some()
            || admitted.is_some()
            || others.iter().any(|other| other.may_hold_nodes());
        let mut last = last.or(ground.ready.clone());
        let running_as =
            |group: &LiveGroup| running.iter().find(|it| it.live.actual_name == group.actual_name);
        let heir = Heir { pool: &pool, model: &model, live: keeper.map(|it| it.live) };
        let mut estates = Vec::new();
        for &old in &others {
            let mut estate = self.estate((old, running_as(old)), &heir);
            last = self.pass_on(&mut estate, old, last);
            estates.push(estate);
        }
        // A size that the file has changed since is what the user wants, whatever the old group has.
        let is_resized = |other: &LiveGroup| {
            running_as(other).is_some_and(|old| {
                let last = old.applied.memo.sizes.desired;
                spec.desired_capacity.is_some_and(|size| Some(size) != last)
                    || old.settled_sizes().size() != old.sizes.size()
            })
        };
        let relieved: Vec<&LiveGroup> =
            others.iter().copied().filter(|it| it.sizes().is_some() && !is_resized(it)).collect();
        let grown =
            relieved.iter().map(|it| it.size()).max().unwrap_or(0).min(model.config.scaling.max);
        if grown > size {
            self.notice(
                &address,
                format!("{} first grows to {}", pool.name, count(grown as usize, "node")),
            );
        }
        let title = format!("check nodes of {}", pool.name);
        let relieves = relieved.iter().map(|it| self.pool(it)).collect();
        let wait = NodeWait {
            pool,
            needs_all: is_changed,
            must_see_nodes: false,
            relieves,
            limits: self.limits(&model),
        };
        // With no CNI, no node ever turns Ready.
        let cni = self.ledger.addons.get("vpc-cni").cloned();
        let after: Vec<StepId> = [last, admitted, cni]
            .into_iter()
            .flatten()
            .chain(self.ledger.doorway.clone())
            .collect();
        let ready = self.step(title, after, Op::AwaitNodes(wait));
        for (other, estate) in others.into_iter().zip(estates) {
            let is_shown = predecessor.is_some_and(|it| it.live.actual_name == other.actual_name);
            self.retire(
                ground,
                (&address, other),
                (&model.actual_name, &ready),
                (estate, is_shown),
            );
        }
        let eks_labels = keeper.and_then(|it| Some(it.live.eks.as_ref()?.config.labels.clone()));
        let forms = running.iter().map(|it| (Members::of(it.live), it.applied.config.clone()));
        let outcome = Outcome {
            model: model.clone(),
            size: size.max(grown),
            forms: forms.collect(),
            zones: (model.fixed.subnets.iter())
                .map(|subnet| ground.layout.zone_of(subnet).map(str::to_owned))
                .collect(),
            eks_labels,
        };
        self.draft.upheaval.outcomes.push(outcome);
        let key_name = model.key_name().cloned();
        let is_windows = model.family().is_some_and(|family| family.is_windows());
        let self_managed = running.iter().filter(|it| !it.live.is_managed);
        let before =
            self_managed.map(|it| (it.sizes.size(), it.applied.config.taints.clone())).collect();
        Some(Nodes {
            before,
            ready,
            is_changed,
            size: size.max(grown),
            is_windows,
            taints: model.config.taints,
            key_name,
        })
    }

    /// Those of `members` that have machines and can be edited. `None` if one cannot be planned.
    fn running(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        members: &[&'a LiveGroup],
    ) -> Option<Vec<Running<'a>>> {
        let (address, mut all) = (self.group_address(&group.spec.name), Vec::new());
        let editable =
            members.iter().filter(|live| Course::of(Some(&live.stack)) == Course::Update);
        for (live, sizes) in editable.filter_map(|live| Some((*live, live.sizes()?))) {
            let applied = GroupModel::read(
                &self.draft.template_of(&live.stack),
                &ground.site(),
                group.spec,
                &live.actual_name,
            );
            let applied = applied
                .inspect_err(|reason| self.draft.unreadable(&address, &live.stack, reason))
                .ok()?;
            let mut running = Running {
                wanted: self.resolve(ground, group, Some(&applied))?,
                live,
                sizes,
                applied,
            };
            running.keep_eksctls_taint_tags();
            all.push(running);
        }
        Some(all)
    }

    pub fn group_address(&self, name: &str) -> Address {
        names::group_address(self.cluster.name(), name)
    }

    pub fn pool(&self, group: &LiveGroup) -> Pool {
        Pool {
            cluster: self.cluster.name().to_owned(),
            name: group.actual_name.clone(),
            kind: group.kind(),
        }
    }

    /// Whether a group is ours and at rest. If not, the plan waits for it or is refused.
    fn is_plannable(&mut self, address: &Address, member: &LiveGroup) -> bool {
        if !self.may_use(address, &member.stack) {
            return false;
        }
        if Course::of(Some(&member.stack)) == Course::Rest {
            self.draft.stabilize(address, &member.stack);
        } else if let Some(eks) = member.eks.as_ref().filter(|eks| eks.is_busy()) {
            let note =
                format!("{} is {}: wait for that to end, then plan the rest", eks.name, eks.status);
            self.change(Change::new(address.clone(), Action::Wait).note(note));
            let op = Op::AwaitRest {
                cluster: self.cluster.name().to_owned(),
                group: Some(eks.name.clone()),
            };
            self.step(format!("wait for node group {}", eks.name), [], op);
        } else {
            return true;
        }
        false
    }

    /// Plans a first group, or the successor of `old`.
    fn create_group(
        &mut self,
        ground: &PlannedCluster,
        group: Declared<'_>,
        old: Option<&Running<'a>>,
        members: &[&LiveGroup],
    ) -> Option<Carried> {
        let (cluster, name, layout) = (self.cluster.name(), &group.spec.name, &ground.layout);
        let address = self.group_address(name);
        let lists_types = group.spec.instance_types.is_some() || group.spec.selector().is_some();
        let mut model = match old {
            Some(old) => old.wanted.clone(),
            None => self.resolve(ground, group, None)?,
        };
        // A half-deleted group may still run pods, so it too gets a successor before it goes.
        if old.is_some()
            || members.iter().any(|member| member.actual_name == *name && member.sizes().is_some())
        {
            model.actual_name = names::successor(name, &model.fixed.digest());
        }
        let stack_name = names::group_stack(cluster, &model.actual_name);
        self.check_name_is_free(&address, &model, &stack_name)?;

        let mut tags =
            retagged(names::group_stack_tags(cluster, &model), &Tags::new(), &model.tags);
        let (change, template) = match old {
            None => (
                Change::new(address.clone(), Action::Create)
                    .with_fields(model.new_fields(layout, lists_types)),
                model.render(&ground.site()),
            ),
            Some(old) => {
                let sizes = old.settled_sizes();
                let scaling = wanted_scaling(group.spec, old.applied.memo.sizes, sizes);
                model.config.scaling =
                    Sizes { desired: scaling.desired.or(Some(sizes.size())), ..scaling };
                let theirs = old.live.stack.tags.iter().filter(|(key, _)| {
                    !tag::is_reserved(key) && !old.applied.tags.contains_key(*key)
                });
                tags =
                    theirs.map(|(key, value)| (key.clone(), value.clone())).chain(tags).collect();
                self.succession(ground, old, &model, lists_types)
            }
        };
        let mut after: Vec<StepId> =
            ground.after().into_iter().chain(self.import_key(&model)).collect();
        self.change(change);
        let in_the_way = members.iter().find(|member| {
            member.stack.name == stack_name && Course::of(Some(&member.stack)) != Course::Create
        });
        if let Some(dead) = in_the_way {
            after.push(self.clear_away(&address, dead)?);
        }
        after.extend(self.support(ground, &model, old.map(|old| &old.applied)));
        let created = self.create_group_stack(ground, &model, after, template, tags);
        let role = Input::Output { step: created.clone(), name: NODE_ROLE_OUTPUT.to_owned() };
        let (tuning, mut last) = (Tuning::of_new(&model), created);
        if tuning != Tuning::default() {
            let pool = Pool {
                cluster: cluster.to_owned(),
                name: model.actual_name.clone(),
                kind: model.fixed.kind,
            };
            let title = format!("tune the Auto Scaling group of {}", pool.name);
            last = self.step(title, [last], Op::Nodes { pool, op: NodeOp::Tune(tuning) });
        }
        let role = (!model.has_access_entry).then_some(role);
        Some(Carried { size: model.config.scaling.size(), model, last: Some(last), role })
    }

    /// Deletes a stack that has the name of the one that the last change makes.
    fn clear_away(&mut self, address: &Address, dead: &LiveGroup) -> Option<StepId> {
        let mut destroys = self.foreign_losses(dead);
        destroys
            .extend(dead.sizes().map(|_| {
                Loss::new(address.clone(), "node group with no successor", Fate::Removed)
            }));
        let state = if dead.stack.status.is_deployed() {
            "has lost its node group".to_owned()
        } else {
            format!("is {}", dead.stack.status)
        };
        let shown = self.draft.last(|_| true)?;
        let change = &mut self.draft[shown];
        change
            .notes
            .push(format!("stack {} {state}: it is deleted and made again", dead.stack.name));
        change.destroys.extend(destroys);
        Estate::without_heir(address, dead).show(change);
        let after = self.untie(address, dead, Vec::new());
        let title = format!("delete the failed stack of {}", dead.actual_name);
        Some(self.delete_stack(title, after, &dead.stack))
    }

    fn create_group_stack(
        &mut self,
        ground: &PlannedCluster,
        model: &GroupModel,
        after: Vec<StepId>,
        template: Value,
        tags: Tags,
    ) -> StepId {
        let (cluster, title) =
            (self.cluster.name(), format!("create node group {}", model.actual_name));
        let name = names::group_stack(cluster, &model.actual_name);
        if matches!(ground.endpoint, Input::Known(_))
            || launch_data(&template)["UserData"].is_null()
        {
            return self.create_stack(title, after, &name, template, tags);
        }
        let group = JoiningGroup {
            deployment: self.draft.deployment(&name, Base::Absent, template, tags),
            cluster: cluster.to_owned(),
            endpoint: ground.endpoint.clone(),
            authority: ground.authority.clone(),
            service_cidr: ground.service_cidr.clone(),
        };
        self.step(title, after, Op::CreateJoiningGroup(Box::new(group)))
    }

    fn check_name_is_free(
        &mut self,
        address: &Address,
        model: &GroupModel,
        stack_name: &str,
    ) -> Option<()> {
        let live = &self.seen.live;
        let holder = live
            .groups
            .iter()
            .find(|other| other.stack.name == stack_name && other.declared_name != model.name);
        let reason = if let Some(other) = holder {
            format!(
                "{} is the name that group {} has in EKS",
                model.actual_name, other.declared_name
            )
        } else if live
            .lookalikes
            .iter()
            .chain(&live.other_stacks)
            .any(|stack| stack.name == stack_name)
        {
            format!("stack {stack_name} exists, and is not this group's")
        } else if live
            .stackless_groups
            .iter()
            .any(|group| [&model.name, &model.actual_name].contains(&&group.name))
        {
            "EKS has a group of this name, but no stack of eksctl or keelctl holds it".to_owned()
        } else if model.actual_name != model.name
            && self.cluster.groups().any(|(_, other)| other.name == model.actual_name)
        {
            format!(
                "its successor would be {}, which is another group in the files",
                model.actual_name
            )
        } else {
            return Some(());
        };
        self.refuse(address, reason, "keelctl leaves that one alone. Choose another name.");
        None
    }
}
