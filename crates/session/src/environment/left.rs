//! A stack or cluster that an environment deployed, and that its files no longer have.

use std::collections::BTreeSet;
use std::sync::Arc;

use keelctl_kind::{Kind, PlanOptions, Previews, Request, Settings, Source, Work};
use keelctl_manifest::Reference;
use keelctl_plan::{
    Action, Change, Fate, Loss, NoticeKind, Plan, Refusal, Section, Target, listed,
};
use keelctl_stack::{LiveResource, LiveStack, NamedStack, Regions, StackKind, StackVerb};

use super::record::Record;
use crate::Error;
use crate::references::Needs;

pub(super) enum Left {
    /// It has gone, or another of its name has taken its place. Only the record is left.
    Gone,
    Cluster,
    Stack(Box<LiveStack>),
}

impl Left {
    pub(super) async fn find(
        regions: &Regions,
        target: &Target,
        record: &Record,
    ) -> Result<Self, Error> {
        let (stacks, name) = (regions.get(&target.region).await, target.address.name());
        if target.address.kind() == "cluster" {
            let found = keelctl_eks::attributes(&stacks, name, &[]).await?;
            return Ok(found.map_or(Self::Gone, |_| Self::Cluster));
        }
        let is_recorded = |live: &LiveStack| record.id.as_ref().is_none_or(|id| *id == live.id);
        let live = stacks.describe(name).await?.filter(is_recorded);
        Ok(live.map_or(Self::Gone, |it| Self::Stack(Box::new(it))))
    }
}

/// Says that the thing stays.
pub(super) fn listing(target: &Target, way_out: &str) -> Section {
    let mut section = Section::new(target.clone());
    let message = format!("this environment deployed it, and no file has it any more; {way_out}");
    section.notice_of(NoticeKind::Undeclared, &target.address, message);
    section
}

/// Plans deleting a stack that left the files. Nobody asked for that by name, so its data is a loss.
/// `others` are the stacks of its region that are pruned too.
pub(super) async fn prune(
    (regions, settings): (&Regions, &Settings),
    (target, live, record): (&Target, &LiveStack, &Record),
    (others, needs): (&BTreeSet<&str>, &Needs<'_>),
) -> Result<Plan<Arc<dyn Work>>, Error> {
    let stacks = regions.get(&target.region).await;
    let (address, mut section) = (&target.address, Section::new(target.clone()));
    let importers = stacks.importers(live.exports.clone()).await;
    let resources = stacks.resources(&live.id).await?;
    let users = users_of(needs, target, &resources);
    if !users.is_empty() {
        let reason = format!(
            "it left the files, but {} still refers to it",
            listed(users.iter().map(|it| &it.address))
        );
        section.refusals.push(Refusal::new(
            address,
            reason,
            "Put its file back, or remove the reference.",
        ));
    } else if !importers.is_empty() && importers.iter().all(|it| others.contains(it.as_str())) {
        let note = format!("is pruned after {}, which imports from it", listed(importers));
        section.changes.push(Change::new(address.clone(), Action::Wait).note(note));
    }
    if !section.refusals.is_empty() || !section.changes.is_empty() {
        return Ok(Plan { sections: vec![section], ..Plan::default() });
    }
    let verb = StackVerb::Delete { retain: Vec::new() };
    let named = NamedStack { name: live.name.clone(), verb, adopt: false };
    let settings = Settings { region: Some(target.region.clone()), ..settings.clone() };
    let request = Request {
        options: PlanOptions::default(),
        previews: Previews::None,
        upstream: &[],
        others: &[],
    };
    let mut plan =
        StackKind::new(regions.clone(), settings, Some(named)).plan(&[], &request).await?.plan;
    let losses: Vec<Loss> = resources.iter().filter_map(|it| it.loss(&live.name)).collect();
    for change in plan.sections.iter_mut().flat_map(|it| &mut it.changes) {
        let own = losses.iter().filter(|it| it.address == change.address);
        change.destroys.extend(own.map(|it| Loss { part_of: Some(address.clone()), ..it.clone() }));
        if change.address == *address {
            change.notes.push("no file has it any more".to_owned());
            let unsure = "stack whose creation by this environment never finished";
            change.destroys.extend(
                record.id.is_none().then(|| Loss::new(address.clone(), unsure, Fate::Removed)),
            );
        }
    }
    Ok(plan.map(|op| Arc::new(op) as _))
}

/// The documents that take an output of the stack at `target`, or the value of one of its `resources`.
fn users_of<'a>(needs: &'a Needs, target: &Target, resources: &[LiveResource]) -> Vec<&'a Target> {
    let name = target.address.name();
    let going = resources.iter().filter(|it| !it.is_retained);
    let ids: Vec<&str> = going.filter_map(|it| it.physical_id.as_deref()).collect();
    let takes = |reference: &Reference| match reference {
        Reference::Output { stack, .. } => stack == name,
        Reference::Attribute { cluster: id, .. } | Reference::Parameter(id) => {
            ids.contains(&id.as_str())
        }
        // A secret's ARN is its name, a dash and six characters.
        Reference::Secret { id, .. } => ids.iter().any(|it| {
            it == id
                || it
                    .rsplit_once('-')
                    .is_some_and(|(arn, _)| arn.ends_with(&format!(":secret:{id}")))
        }),
    };
    let users = needs.0.iter().filter(|node| {
        node.target.region == target.region
            && (node.uses.iter().any(|(used, _)| takes(&used.reference))
                || node
                    .document
                    .links(&target.region)
                    .reads_from(&[Source::Stack(name.to_owned())]))
    });
    users.map(|node| &node.target).collect()
}
