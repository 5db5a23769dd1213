//! Clusters that cannot be planned until a stack of the same files has made what they name.

use std::borrow::Cow;

use keelctl_eks::Cluster;
use keelctl_manifest::Problems;
use keelctl_plan::{Action, Change, Section, Target, listed};
use keelctl_stack::{NamedResource, Stack, stack_address};

use super::mentions::Mentions;
use crate::{Error, Manifests, Plan};

/// The clusters whose only faults are names that stacks may be about to make.
#[derive(Default)]
pub(in crate::front) struct Waiting<'a> {
    clusters: Vec<&'a Cluster>,
    /// The names of those stacks.
    makers: Vec<&'a str>,
    problems: Problems,
}

fn has_word(text: &str, word: &str) -> bool {
    let is_in_name = |it: char| it.is_alphanumeric() || "-_+=@".contains(it);
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(is_in_name) && !text[at + word.len()..].starts_with(is_in_name)
    })
}

fn wait(target: Target, note: String) -> Section {
    let changes = vec![Change::new(target.address.clone(), Action::Wait).note(note)];
    let mut section = Section::new(target);
    section.changes = changes;
    section
}

impl<'a> Waiting<'a> {
    /// Takes `cluster` in, or gives its `problems` back.
    pub(in crate::front) fn add(
        &mut self,
        cluster: &'a Cluster,
        problems: Problems,
        manifests: &'a Manifests,
    ) -> Result<(), Error> {
        let (texts, mut made) = (cluster.texts(), Vec::new());
        for stack in manifests.stacks.iter().filter(|stack| !stack.is_suspended()) {
            let template = stack.evaluated_in(stack.region().unwrap_or(cluster.region()));
            let names = NamedResource::all_in(&template).into_iter().map(|it| it.name);
            let names = names.filter(|name| name != cluster.name());
            let used = names.filter(|name| texts.iter().any(|text| has_word(text, name)));
            made.extend(used.map(|name| (stack.name(), name)));
        }
        let faults = problems.iter().filter(|it| !it.is_warning());
        let maker = |message: &str| made.iter().find(|(_, name)| has_word(message, name));
        let makers: Option<Vec<_>> = faults.map(|it| Some(maker(it.message())?.0)).collect();
        let Some(makers) = makers else { return Err(Error::Files(problems)) };
        self.clusters.push(cluster);
        self.makers.extend(makers);
        self.makers.sort_unstable();
        self.makers.dedup();
        self.problems.extend(problems);
        Ok(())
    }

    /// The stacks that can be planned now. Those that need a waiting cluster wait with it.
    pub(in crate::front) fn ready_stacks(
        &self,
        stacks: &'a [Stack],
        default_region: &str,
        plan: &mut Plan,
    ) -> Cow<'a, [Stack]> {
        if self.clusters.is_empty() {
            return stacks.into();
        }
        let region = |stack: &Stack| stack.region().unwrap_or(default_region).to_owned();
        let mut ready = stacks.to_vec();
        let needs_cluster = |stack: &Stack| {
            let mentions = Mentions::of(&stack.evaluated_in(&region(stack)));
            self.clusters.iter().any(|cluster| {
                stack.reads_from(&cluster.stack_prefix(), cluster.region())
                    || mentions.name("AWS::EKS::Cluster", cluster.name())
            })
        };
        let may_wait =
            |stack: &Stack| !stack.is_suspended() && !self.makers.contains(&stack.name());
        let mut held: Vec<_> =
            ready.extract_if(.., |it| may_wait(it) && needs_cluster(it)).collect();
        while let Some(stack) = held.pop() {
            let needs_it = |it: &mut Stack| may_wait(it) && it.needs(&stack, &region(&stack));
            held.extend(ready.extract_if(.., needs_it));
            let target = Target { address: stack_address(stack.name()), region: region(&stack) };
            plan.0
                .sections
                .push(wait(target, "is planned once the cluster that it needs is".into()));
        }
        ready.into()
    }

    /// Says in `plan` that they wait. If it deploys none of those stacks, their faults stand.
    pub(in crate::front) fn announce(self, plan: &mut Plan) -> Result<(), Error> {
        let is_pending = |name: &&str| {
            let mut sections = plan.sections().iter();
            sections.any(|it| {
                it.target.address == stack_address(name) && it.changes.len() + it.refusals.len() > 0
            })
        };
        if !self.makers.iter().all(is_pending) {
            return Err(Error::Files(self.problems));
        }
        let makers = listed(self.makers.iter().map(|name| stack_address(name)));
        for cluster in self.clusters {
            let note = format!("is planned once what it names is made, by {makers}");
            plan.0.sections.push(wait(cluster.target(), note));
        }
        Ok(())
    }
}
