//! Which stack should carry a declared group, and what becomes of the others.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Address, Change, Fate, Loss, StepId, count};
use keelctl_stack::{Course, Tags};

use super::resolve::{Declared, wanted_scaling};
use super::stacks::retagged;
use super::{Ground, Planner};
use crate::Op;
use crate::apply::NodeWait;
use crate::model::GroupModel;
use crate::names::{self, tag};
use crate::observe::{EksGroup, LiveGroup};
use crate::spec::{ManagedNodeGroup, Sizes, Taint};

/// A declared group's nodes, for the steps that need them.
pub(super) struct Nodes {
    /// The step after which they are Ready.
    pub(super) ready: StepId,
    pub(super) is_changed: bool,
    pub(super) size: u32,
    pub(super) taints: BTreeSet<Taint>,
    pub(super) key_name: Option<String>,
}

/// A group that EKS runs, with what its template says and what the file wants of it.
pub(super) struct Running<'a> {
    pub(super) live: &'a LiveGroup,
    pub(super) eks: &'a EksGroup,
    pub(super) applied: GroupModel,
    pub(super) wanted: GroupModel,
}

/// What was planned for the stack that carries a group.
pub(super) struct Carried {
    pub(super) model: GroupModel,
    pub(super) size: u32,
    /// The last step that changes it.
    pub(super) last: Option<StepId>,
}

impl<'a> Planner<'a> {
    pub(super) fn group(
        &mut self,
        ground: &Ground,
        path: &FieldPath,
        spec: &ManagedNodeGroup,
    ) -> Option<Nodes> {
        let (group, address) = (Declared { path, spec }, self.group_address(&spec.name));
        // After an interrupted replacement, there are two.
        let members: Vec<&LiveGroup> =
            self.seen.live.groups.iter().filter(|live| live.declared_name == spec.name).collect();
        if members.iter().filter(|member| !self.is_plannable(&address, member)).count() > 0 {
            return None;
        }
        let mut running = Vec::new();
        for (live, eks) in members.iter().filter_map(|live| Some((*live, live.eks.as_ref()?))) {
            if Course::of(Some(&live.stack)) == Course::Update {
                let applied =
                    GroupModel::read(&self.template_of(&live.stack), &ground.layout, &spec.name);
                let applied = applied
                    .inspect_err(|reason| self.unreadable(&address, &live.stack, reason))
                    .ok()?;
                running.push(Running {
                    wanted: self.resolve(ground, group, Some(&applied))?,
                    live,
                    eks,
                    applied,
                });
            }
        }

        let keeper = running.iter().rfind(|it| it.wanted.fixed == it.applied.fixed);
        let predecessor =
            running.iter().max_by_key(|it| it.eks.size()).filter(|_| keeper.is_none());
        let carried = match keeper {
            Some(keeper) => self.edit_group(ground, group, keeper),
            None => self.create_group(ground, group, predecessor, &members)?,
        };
        let actual_name = &carried.model.actual_name;
        let others: Vec<_> =
            members.into_iter().filter(|member| member.actual_name != *actual_name).collect();
        let mut last = carried.last.clone().or(ground.ready.clone());
        for old in running.iter().filter(|it| it.live.actual_name != *actual_name) {
            last = self.pass_on_additions(old, actual_name, last);
        }
        // A size that the file has changed since is what the user wants, whatever the old group has.
        let is_resized = |name: &String| {
            let old = running.iter().find(|it| it.live.actual_name == *name);
            old.is_some_and(|old| {
                spec.desired_capacity.is_some()
                    && spec.desired_capacity != old.applied.memo.sizes.desired
            })
        };
        let is_changed =
            carried.last.is_some() || others.iter().any(|other| other.may_hold_nodes());
        let wait = NodeWait {
            cluster: self.cluster.name().to_owned(),
            group: actual_name.clone(),
            needs_all: is_changed,
            must_see_nodes: false,
            relieves: others
                .iter()
                .filter(|it| it.eks.is_some() && !is_resized(&it.actual_name))
                .map(|it| it.actual_name.clone())
                .collect(),
        };
        let relieved = others
            .iter()
            .filter(|it| wait.relieves.contains(&it.actual_name))
            .filter_map(|it| it.eks.as_ref());
        let size = relieved
            .map(EksGroup::size)
            .max()
            .unwrap_or(0)
            .min(carried.model.config.scaling.max)
            .max(carried.size);
        if size > carried.size {
            self.notice(
                &address,
                format!("{actual_name} first grows to {}", count(size as usize, "node")),
            );
        }
        let ready = self.step(format!("check nodes of {actual_name}"), last, Op::AwaitNodes(wait));
        for other in others {
            let is_shown = predecessor.is_some_and(|it| it.live.actual_name == other.actual_name);
            self.retire(&address, other, &ready, is_shown);
        }
        Some(Nodes {
            ready,
            is_changed,
            size,
            taints: carried.model.config.taints,
            key_name: carried.model.launch.key_name,
        })
    }

    pub(super) fn group_address(&self, name: &str) -> Address {
        names::group_address(self.cluster.name(), name)
    }

    /// Whether a group is ours and at rest. If not, the plan waits for it or is refused.
    fn is_plannable(&mut self, address: &Address, member: &LiveGroup) -> bool {
        if !self.may_use(address, &member.stack) {
            return false;
        }
        if !member.is_managed {
            self.refuse(address, "a self-managed group has this name", "Choose another name.");
        } else if Course::of(Some(&member.stack)) == Course::Rest {
            self.draft.rest(address, &member.stack);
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
        ground: &Ground,
        group: Declared<'_>,
        old: Option<&Running<'a>>,
        members: &[&LiveGroup],
    ) -> Option<Carried> {
        let (cluster, name, layout) = (self.cluster.name(), &group.spec.name, &ground.layout);
        let address = self.group_address(name);
        let lists_types = group.spec.instance_types.is_some();
        let mut model = match old {
            Some(old) => old.wanted.clone(),
            None => self.resolve(ground, group, None)?,
        };
        // A half-deleted group may still run pods, so it too gets a successor before it goes.
        if old.is_some()
            || members.iter().any(|member| member.actual_name == *name && member.eks.is_some())
        {
            model.actual_name = names::successor(name, &model.fixed.digest());
        }
        let stack_name = names::group_stack(cluster, &model.actual_name);
        self.check_name_is_free(&address, &model, &stack_name)?;

        let mut tags = retagged(
            names::group_stack_tags(cluster, name, &model.actual_name),
            &Tags::new(),
            &model.tags,
        );
        let (change, template) = match old {
            None => (
                Change::new(address.clone(), Action::Create)
                    .with_fields(model.new_fields(layout, lists_types)),
                model.render(layout),
            ),
            Some(old) => {
                let scaling = wanted_scaling(group.spec, old.applied.memo.sizes, old.eks);
                model.config.scaling =
                    Sizes { desired: scaling.desired.or(Some(old.eks.size())), ..scaling };
                let theirs = old.live.stack.tags.iter().filter(|(key, _)| {
                    !tag::is_reserved(key) && !old.applied.tags.contains_key(*key)
                });
                tags =
                    theirs.map(|(key, value)| (key.clone(), value.clone())).chain(tags).collect();
                self.succession(ground, old, &model, lists_types)
            }
        };
        let mut after: Vec<StepId> =
            ground.ready.iter().cloned().chain(self.import_key(&model)).collect();
        self.change(change);
        let in_the_way = members.iter().find(|member| {
            member.stack.name == stack_name && Course::of(Some(&member.stack)) != Course::Create
        });
        if let Some(dead) = in_the_way {
            let mut destroys = self.foreign_losses(dead);
            destroys.extend(dead.eks.is_some().then(|| {
                Loss::new(address.clone(), "node group with no successor", Fate::Removed)
            }));
            let state = if dead.stack.status.is_deployed() {
                "has lost its node group".to_owned()
            } else {
                format!("is {}", dead.stack.status)
            };
            let change = self.draft.section.changes.last_mut()?;
            change.notes.push(format!("stack {stack_name} {state}: it is deleted and made again"));
            change.destroys.extend(destroys);
            after.push(self.delete_stack(
                format!("delete the failed stack of {}", model.actual_name),
                Vec::new(),
                &dead.stack,
            ));
        }
        let last = self.create_stack(
            format!("create node group {}", model.actual_name),
            after,
            &stack_name,
            template,
            tags,
        );
        Some(Carried {
            size: model.config.scaling.desired.unwrap_or_default(),
            model,
            last: Some(last),
        })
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

    /// Lists the groups that the files leave out, and with `--prune` removes them.
    pub(super) fn undeclared_groups(&mut self, ground: &Ground, declared: &[Nodes]) {
        let (live, config) = (&self.seen.live, &self.cluster.config);
        let is_declared = |name: &str| self.cluster.groups().any(|(_, group)| group.name == name);
        for group in live.stackless_groups.iter().filter(|group| !is_declared(&group.name)) {
            self.notice(
                &self.group_address(&group.name),
                "made by neither eksctl nor keelctl; left alone",
            );
        }
        for group in live.groups.iter().filter(|group| !is_declared(&group.declared_name)) {
            let address = self.group_address(&group.declared_name);
            let has_list = if group.is_managed {
                config.managed_node_groups.is_some()
            } else {
                config.node_groups.is_some()
            };
            if !(has_list && self.options.prune) {
                let how = if has_list && group.is_managed { " (--prune removes it)" } else { "" };
                self.notice(&address, format!("not in these files; left alone{how}"));
            } else if !group.is_managed {
                self.refuse(
                    &address,
                    "pruning a self-managed group is not supported yet",
                    "Remove it with `eksctl delete nodegroup`.",
                );
            } else {
                let nodes = count(group.eks.as_ref().map_or(0, EksGroup::size) as usize, "node");
                self.change(
                    Change::new(address.clone(), Action::Delete)
                        .note(format!("not in these files; {nodes} removed")),
                );
                if group.eks.is_some() {
                    self.draft.remove_nodes(&address);
                }
                // The groups that stay must be able to take its pods.
                let after = declared
                    .iter()
                    .map(|nodes| nodes.ready.clone())
                    .chain(ground.ready.clone())
                    .collect();
                self.delete_stack(
                    format!("delete node group {}", group.actual_name),
                    after,
                    &group.stack,
                );
            }
        }
    }
}
