//! Planning the edits that EKS makes to a group in place.

use keelctl_plan::{Action, Change, Fate, Input, Loss, StepId, count, listed};
use keelctl_stack::Tags;

use super::group::{Carried, Running};
use super::resolve::{Declared, wanted_scaling};
use super::stacks::{drifted_tags, is_ours, retagged, tags_now};
use super::{Ground, Planner};
use crate::Op;
use crate::apply::{Adjustment, Roll};
use crate::model::{Config, GroupModel, Role};
use crate::names;
use crate::spec::{ManagedNodeGroup, Sizes, Taint, TaintEffect, UpdateConfig};
use crate::template::{self, LAUNCH_VERSION_OUTPUT};
use crate::version::Version;

/// A group's in-place settings, three ways.
struct Configs {
    /// As EKS has them, less the labels and taints that others added.
    now: Config,
    /// As EKS will have them.
    result: Config,
    /// As the template will say them.
    template: Config,
    /// Whether the file's `desiredCapacity` is not the one last applied.
    is_size_edited: bool,
}

impl Configs {
    fn of(spec: &ManagedNodeGroup, group: &Running<'_>) -> Self {
        let (live, applied, wanted) =
            (&group.eks.config, &group.applied.config, &group.wanted.config);
        let last = group.applied.memo.sizes;
        let template = Config { scaling: wanted_scaling(spec, last, group.eks), ..wanted.clone() };

        let mut now = live.clone();
        now.labels
            .retain(|key, _| applied.labels.contains_key(key) || wanted.labels.contains_key(key));
        let is_same_slot = |a: &Taint, b: &Taint| (&a.key, a.effect) == (&b.key, b.effect);
        now.taints.retain(|taint| {
            applied.taints.iter().chain(&wanted.taints).any(|ours| is_same_slot(ours, taint))
        });

        let never_set = spec.update_config.is_none() && applied.update == UpdateConfig::default();
        let result = Config {
            scaling: Sizes {
                desired: template.scaling.desired.or(live.scaling.desired),
                ..template.scaling
            },
            update: if never_set { live.update } else { wanted.update },
            ..wanted.clone()
        };
        let is_size_edited = spec.desired_capacity.is_some_and(|size| Some(size) != last.desired);
        let template = Config { scaling: Sizes { desired: None, ..template.scaling }, ..template };
        Self { now, result, template, is_size_edited }
    }

    /// Whether the template has to record something.
    fn need_template(&self, applied: &Config) -> bool {
        let applied =
            Config { scaling: Sizes { desired: None, ..applied.scaling }, ..applied.clone() };
        self.is_size_edited || (self.now != self.result && applied != self.template)
    }

    /// The sizes, and what has drifted: CloudFormation sends only what its template changes.
    fn adjustment(&self, applied: &Config, tags: Tags) -> Adjustment {
        let (now, result) = (&self.now, &self.result);
        let desired = result.scaling.desired.filter(|_| self.is_size_edited);
        Adjustment {
            scaling: (now.scaling != result.scaling).then_some(Sizes { desired, ..result.scaling }),
            update: (now.update != result.update && applied.update == self.template.update)
                .then_some(result.update),
            labels: drifted_tags(&result.labels, &applied.labels, &now.labels),
            taints: result
                .taints
                .intersection(&applied.taints)
                .filter(|taint| !now.taints.contains(taint))
                .cloned()
                .collect(),
            tags,
        }
    }
}

/// The policies without which running nodes stop working, though they stay Ready for a while.
fn lost_essentials(before: &Role, after: &Role) -> Vec<&'static str> {
    let has = |role: &Role, name: &str| {
        role.policies.iter().any(|arn| arn.contains(&format!(":policy/{name}")))
    };
    let essentials =
        ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistry"];
    essentials.into_iter().filter(|name| has(before, name) && !has(after, name)).collect()
}

impl Planner<'_> {
    pub(super) fn edit_group(
        &mut self,
        ground: &Ground,
        declared: Declared<'_>,
        group: &Running<'_>,
    ) -> Carried {
        let Running { live, eks, applied, wanted } = group;
        let (cluster, layout, stack) = (self.cluster.name(), &ground.layout, &live.stack);
        let (address, name) = (self.group_address(&wanted.name), &live.actual_name);
        let deployed = self.template_of(stack);
        self.draft.templates.insert(stack.name.clone(), deployed.clone());

        let configs = Configs::of(declared.spec, group);
        let is_adopted = !is_ours(stack, cluster);
        let touches_group = configs.need_template(&applied.config)
            || (&applied.tags, &applied.launch) != (&wanted.tags, &wanted.launch)
            || is_adopted;
        // An edit of the role alone leaves the group as it is.
        let mut next = GroupModel { config: configs.template.clone(), ..wanted.clone() };
        if !touches_group {
            next.config = applied.config.clone();
            next.memo.sizes = applied.memo.sizes;
        }
        let mut resized = applied.clone();
        (resized.config.scaling, resized.memo.sizes) = (next.config.scaling, next.memo.sizes);
        let (before, after) = (resized.render(layout), next.render_after(layout, Some(applied)));
        let edits_launch = template::launch_data(&before) != template::launch_data(&after);
        let drifted = drifted_tags(&wanted.tags, &applied.tags, &eks.tags);
        let mut roll = self.roll(ground, declared, group, edits_launch);

        let now = GroupModel {
            config: configs.now.clone(),
            tags: tags_now(&applied.tags, &drifted, &eks.tags),
            ..applied.clone()
        };
        let result = GroupModel { config: configs.result.clone(), ..wanted.clone() };
        let mut change = self.describe_edit(ground, group, &now, &result, roll.as_ref());
        if configs.is_size_edited && configs.now.scaling.desired == configs.result.scaling.desired {
            change.notes.push(format!(
                "desiredCapacity {} is recorded; the group has that size already",
                eks.size()
            ));
        }
        change.notes.extend(
            is_adopted.then(|| format!("stack {} is adopted, and gets our tags", stack.name)),
        );
        if !edits_launch && template::drop_unused_ssh_group(&mut deployed.clone()) {
            change.notes.push("the SSH security group of earlier nodes is removed".to_owned());
        }
        let essentials = lost_essentials(&applied.role, &wanted.role);
        if !essentials.is_empty() {
            change
                .notes
                .push("attachPolicyARNs takes the place of the default policies".to_owned());
            let what = format!("running nodes' access by {}", listed(essentials));
            change.destroys.push(Loss::new(address.join("role"), what, Fate::Removed));
        }

        if result
            .config
            .taints
            .difference(&now.config.taints)
            .any(|taint| taint.effect == TaintEffect::NoExecute)
        {
            change.notes.push(
                "a NoExecute taint evicts the running pods that do not tolerate it".to_owned(),
            );
        }
        let carried = |last| Carried {
            size: configs.result.scaling.desired.unwrap_or_default(),
            model: result.clone(),
            last,
        };
        let key = self.import_key(wanted);
        if change.fields.is_empty() && change.notes.is_empty() {
            return carried(None);
        }
        self.change(change);

        let mut last: Option<StepId> = ground.ready.clone();
        let adjustment = configs.adjustment(&applied.config, drifted);
        if adjustment != Adjustment::default() {
            let verb = if adjustment.scaling.is_some() { "resize" } else { "restore settings of" };
            let op =
                Op::AdjustGroup { cluster: cluster.to_owned(), group: name.clone(), adjustment };
            last = Some(self.step(format!("{verb} {name}"), last, op));
        }
        // While the template holds a size, any rollback sends it and undoes the autoscaler's work. So
        // it goes first, in an update that changes nothing in EKS and has no reason to fail.
        if resized != *applied {
            let template = self.patched(&address, stack, &applied.render(layout), &before);
            last = Some(self.update_stack(
                format!("record sizes of {name}"),
                last.into_iter().collect(),
                (&address, stack),
                template,
                None,
            ));
        }
        if (GroupModel { memo: resized.memo.clone(), ..next.clone() }) != resized || is_adopted {
            let mut template = self.patched(&address, stack, &before, &after);
            if let (true, Some((_, version))) = (edits_launch, &eks.launch_template) {
                template::hold_nodes(&mut template, &deployed, *version);
            }
            let mut tags = retagged(stack.tags.clone(), &applied.tags, &next.tags);
            if is_adopted {
                tags.extend(names::group_stack_tags(cluster, &wanted.name, name));
            }
            let step = self.update_stack(
                format!("update node group {name}"),
                last.into_iter().chain(key).collect(),
                (&address, stack),
                template,
                Some(tags),
            );
            if let Some((_, version)) = roll.as_mut().and_then(|roll| roll.launch_template.as_mut())
            {
                *version =
                    Input::Output { step: step.clone(), name: LAUNCH_VERSION_OUTPUT.to_owned() };
            }
            last = Some(step);
        }
        if let Some(roll) = roll {
            last = Some(self.step(format!("roll nodes of {name}"), last, Op::Roll(roll)));
        }
        let mut tidy = self.template_of(stack);
        if template::drop_unused_ssh_group(&mut tidy) {
            last = Some(self.update_stack(
                format!("remove old SSH access to {name}"),
                last.into_iter().collect(),
                (&address, stack),
                tidy,
                None,
            ));
        }
        carried(last)
    }

    /// The replacement of a group's nodes, if they are behind their launch template or the cluster.
    fn roll(
        &mut self,
        ground: &Ground,
        declared: Declared<'_>,
        group: &Running<'_>,
        edits_launch: bool,
    ) -> Option<Roll> {
        let (eks, stack) = (group.eks, &group.live.stack);
        let deployed_version =
            stack.outputs.get(LAUNCH_VERSION_OUTPUT).and_then(|text| text.parse::<u64>().ok());
        let launch_template = eks
            .launch_template
            .clone()
            .filter(|(_, running)| edits_launch || deployed_version > Some(*running));
        let version = eks
            .version
            .is_some_and(|version| ground.is_version_named && version < ground.version)
            .then_some(ground.version);
        if version.is_some_and(|version| version > Version::LAST_WITH_AL2)
            && group.applied.fixed.is_amazon_linux_2()
        {
            let message = format!(
                "this group runs AmazonLinux2, which has no image for Kubernetes {}",
                ground.version
            );
            self.fault(&declared.path.key("name"), message, "Set amiFamily: AmazonLinux2023.");
        }
        (launch_template.is_some() || version.is_some()).then(|| Roll {
            cluster: self.cluster.name().to_owned(),
            group: eks.name.clone(),
            version: version.or(eks.version),
            // Left to itself, EKS would move the nodes to the newest AMI.
            release: eks.release.clone().filter(|_| version.is_none()),
            launch_template: launch_template.map(|(id, running)| {
                (id, Input::Known(deployed_version.unwrap_or(running).to_string()))
            }),
        })
    }

    fn describe_edit(
        &self,
        ground: &Ground,
        group: &Running<'_>,
        now: &GroupModel,
        result: &GroupModel,
        roll: Option<&Roll>,
    ) -> Change {
        let fields = |model: &GroupModel, version: Option<Version>| {
            let mut fields = model.fields(&ground.layout, true);
            fields.set("version", version.map(String::from));
            fields
        };
        let version = roll.and_then(|roll| roll.version).or(group.eks.version);
        let fields = fields(now, group.eks.version).diff(&fields(result, version));
        let mut change =
            Change::new(self.group_address(&now.name), Action::Update).with_fields(fields);
        if let Some(roll) = roll {
            let nodes = count(result.config.scaling.desired.unwrap_or_default() as usize, "node");
            let image =
                if roll.release.is_none() { "that version's newest AMI" } else { "the same AMI" };
            change.notes.push(format!("EKS drains and replaces {nodes}, on {image}"));
        }
        change
    }
}
