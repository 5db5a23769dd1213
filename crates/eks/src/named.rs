//! `keelctl scale` and `keelctl drain`: one thing done to one live group, with no file.

use std::time::Duration;

use keelctl_manifest::closest;
use keelctl_nodes::DrainTerms;
use keelctl_plan::{Action, Address, Change, Failure, FieldChange, Plan, Target, count, listed};
use keelctl_stack::{DeployPath, Previews};

use crate::nodegroup::apply::{GroupRef, NewSizes, NodeOp, NodeWait, Resize};
use crate::nodegroup::observe::{EksGroup, LiveGroup};
use crate::nodegroup::plan::evictions::{Evicted, Members};
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::spec::Sizes;
use crate::stacks::is_ours;
use crate::{Access, Draft, Engine, Live, Op, Options, names, review};

/// A verb, and the group that it is for.
#[derive(Clone, Debug)]
pub struct NamedGroup {
    /// The cluster's name.
    pub cluster: String,
    /// The group's name in the files, or in EKS.
    pub group: String,
    /// What to do.
    pub verb: GroupVerb,
    /// How long one node's drain may take.
    pub drain_timeout: Option<Duration>,
}

/// What can be done to a group by name.
#[derive(Clone, Copy, Debug)]
pub enum GroupVerb {
    /// Give it this many nodes.
    Scale(u32),
    /// Cordon its nodes, and evict their pods.
    Drain,
    /// Uncordon the nodes that `Drain` cordoned.
    Undrain,
}

/// The live group, as the steps on it need it.
struct Subject<'a> {
    live: &'a LiveGroup,
    sizes: Sizes,
    address: Address,
    target: GroupRef,
    options: &'a Options,
}

impl NamedGroup {
    pub(crate) async fn plan(
        &self,
        engine: &Engine<'_>,
        options: &Options,
        previews: Previews,
    ) -> Result<Plan<Op>, Failure> {
        let (aws, Self { cluster, group, verb, drain_timeout }) = (engine.stacks.aws(), self);
        let options = &Options { drain_timeout: *drain_timeout, ..options.clone() };
        let mut live = Live::read(aws, engine.listing, cluster, &[group]).await?;
        let Some(access) = live.serving().map(Access::of).transpose()? else {
            let missing = Failure::new(format!(
                "{} has no running EKS cluster named {cluster}",
                aws.region()
            ));
            return Err(missing.hint("`keelctl status` lists the region's clusters."));
        };
        let at = self.find(&live)?;
        // EKS hears late of what an autoscaler does.
        live.groups[at].read_scaling_group(aws).await?;
        let found = &live.groups[at];
        let subject = Subject {
            live: found,
            sizes: found.sizes().unwrap_or_default(),
            address: names::group_address(cluster, &found.declared_name),
            target: GroupRef {
                cluster: cluster.clone(),
                name: found.actual_name.clone(),
                kind: found.kind(),
            },
            options,
        };

        let target =
            Target { address: names::cluster_address(cluster), region: aws.region().to_owned() };
        let mut draft = Draft::of(target, options);
        if let Some((reason, hint)) = obstacle(cluster, found) {
            draft.refuse(&subject.address, reason, hint);
            return Ok(draft.into_plan());
        }
        match *verb {
            GroupVerb::Scale(size) => subject.scale(&mut draft, size),
            GroupVerb::Undrain => subject.undrain(&mut draft),
            GroupVerb::Drain => {
                let (survey, members) = (
                    access.ask(aws, |api| async move { api.survey().await }).await?,
                    Members::of(found),
                );
                let is_empty = survey.is_ok_and(|it| {
                    it.nodes
                        .iter()
                        .filter(|it| members.has(it))
                        .all(|it| !it.is_usable && it.pods.is_empty())
                });
                if !(is_empty && found.is_drained()) {
                    subject.drain(&mut draft);
                }
            }
        }
        review::pods(engine.stacks, &mut draft, &PlannedGroups::default(), &live, previews).await?;
        Ok(draft.into_plan())
    }

    /// The place of the one group that has this name.
    fn find(&self, live: &Live) -> Result<usize, Failure> {
        let Self { cluster, group, .. } = self;
        let running = || live.groups.iter().enumerate().filter(|(_, it)| it.sizes().is_some());
        let mut found: Vec<_> = running().filter(|(_, it)| it.declared_name == *group).collect();
        if found.is_empty() {
            found.extend(running().filter(|(_, it)| it.actual_name == *group));
        }
        let names = || running().map(|(_, it)| it.declared_name.as_str());
        match found[..] {
            [(at, _)] => Ok(at),
            [] => Err(Failure::new(format!("cluster {cluster} has no node group named {group}"))
                .hint(match closest(group, names()) {
                    Some(near) => format!("Did you mean `{near}`?"),
                    None => "`keelctl status` lists its groups.".to_owned(),
                })),
            _ => {
                let both = listed(found.iter().map(|(_, it)| &it.actual_name));
                let failure = Failure::refused(format!(
                    "{group} is in the middle of a replacement, as {both}"
                ));
                Err(failure.hint("Apply its file first, which finishes that."))
            }
        }
    }
}

/// Why the group may not be touched now, and what to do.
fn obstacle(cluster: &str, group: &LiveGroup) -> Option<(&'static str, &'static str)> {
    let is_busy = DeployPath::of(group.stack.as_ref()) == DeployPath::Stabilize
        || group.eks().is_some_and(EksGroup::is_busy);
    if group.is_foreign() || group.stack.as_ref().is_some_and(|it| !is_ours(it, cluster)) {
        Some((
            "it was made by neither eksctl nor keelctl",
            "`keelctl export` and `apply --adopt` take it over.",
        ))
    } else if is_busy {
        Some(("something else is changing it", "Run this again when that has ended."))
    } else if group.has_surge() || group.is_left_resizing() {
        Some((
            "an apply was cut short while it changed this group",
            "Apply its file first, which finishes that.",
        ))
    } else {
        None
    }
}

impl Subject<'_> {
    fn terms(&self) -> DrainTerms {
        DrainTerms::from(&self.options.limits(None))
    }

    fn scale(&self, draft: &mut Draft, size: u32) {
        let (Self { live, sizes, address, target, .. }, name) = (self, &self.target.name);
        if !(sizes.min..=sizes.max).contains(&size) {
            let reason = format!("{size} is outside its bounds, {} to {}", sizes.min, sizes.max);
            return draft.refuse(
                address,
                reason,
                "Edit minSize or maxSize in its file, and apply that first.",
            );
        }
        let mut last = None;
        if size != sizes.size() || live.is_left_draining() {
            let (most_lost, mut change) =
                (sizes.size().saturating_sub(size), Change::new(address.clone(), Action::Update));
            change.fields.extend((size != sizes.size()).then(|| {
                FieldChange::new("desiredCapacity", sizes.size(), size).from_live_count()
            }));
            let shown = draft.show(Change { capacity_lost: most_lost, ..change });
            if live.is_left_draining() {
                draft[shown]
                    .notes
                    .push("the nodes that an unfinished drain cordoned are put back".to_owned());
                draft.needs_kubernetes(address, "its nodes would be uncordoned");
                last = Some(draft.step(
                    shown,
                    format!("put back nodes of {name}"),
                    [],
                    NodeOp::Uncordon.on(target),
                ));
            }
            if most_lost > 0 {
                draft[shown]
                    .notes
                    .push(format!("{} drained and removed", count(most_lost as usize, "node")));
                draft.needs_kubernetes(address, "some of its nodes would be drained");
                draft.evictions.add(shown, Members::of(live), Evicted::Beyond(size));
            }
            let sizes = NewSizes { size: Some(size), ..NewSizes::default() };
            let resize = Resize { sizes, most_lost, terms: self.terms(), ..Resize::default() };
            last = Some(draft.step(
                shown,
                format!("resize {name}"),
                last,
                NodeOp::Resize(Box::new(resize)).on(target),
            ));
        }
        // A run that is repeated must not pass on nodes that the first one waited for in vain.
        let wait = NodeWait {
            needs_all: true,
            must_see_nodes: false,
            relieves: Vec::new(),
            limits: self.options.limits(None),
        };
        draft.check(format!("check nodes of {name}"), last, NodeOp::Await(wait).on(target));
    }

    fn drain(&self, draft: &mut Draft) {
        let note = format!(
            "{} drained, and left cordoned until --undo",
            count(self.sizes.size() as usize, "node")
        );
        let change = Change::new(self.address.clone(), Action::Update).note(note);
        let shown = draft.show(Change { capacity_lost: self.sizes.size(), ..change });
        draft.needs_kubernetes(&self.address, "its nodes would be drained");
        draft.evictions.add(shown, Members::of(self.live), Evicted::All);
        let op = NodeOp::Drain(self.terms()).on(&self.target);
        draft.step(shown, format!("drain node group {}", self.target.name), [], op);
    }

    fn undrain(&self, draft: &mut Draft) {
        if self.live.is_drained() {
            let change = Change::new(self.address.clone(), Action::Update);
            let shown = draft.show(change.note("the nodes that keelctl cordoned are put back"));
            draft.needs_kubernetes(&self.address, "its nodes would be uncordoned");
            draft.step(
                shown,
                format!("uncordon {}", self.target.name),
                [],
                NodeOp::Undrain.on(&self.target),
            );
        }
    }
}
