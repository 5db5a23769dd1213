//! Documents that cannot be planned until another document, of any kind, has made what they name.
//!
//! Such a document gets a wait in place of its plan. That makes the plan partial, so the run applies
//! the rest and plans again.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use keelctl_kind::{Described, Links, Planned, Settings};
use keelctl_manifest::Problems;
use keelctl_plan::{Target, listed};

use crate::Error;
use crate::op::{Graph, Op};

/// The documents that wait in one plan.
pub(crate) struct Waiting<'a> {
    documents: Vec<&'a dyn Described>,
    settings: &'a Settings,
    /// Their links, worked out when the first one lacks something.
    linked: OnceLock<Vec<(Links, Target)>>,
    /// Those whose only faults are names that others may be about to make.
    lacking: Vec<Target>,
    /// Their faults, which stand if the others turn out to change nothing.
    problems: Problems,
    /// Those others. They never wait themselves, or nothing would move.
    makers: BTreeSet<Target>,
    /// What all that wait offer, each with the sort of document that it all began with.
    held: Vec<(Links, String)>,
}

fn has_word(text: &str, word: &str) -> bool {
    let is_in_name = |it: char| it.is_alphanumeric() || "-_+=@".contains(it);
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(is_in_name) && !text[at + word.len()..].starts_with(is_in_name)
    })
}

impl<'a> Waiting<'a> {
    pub(crate) fn new(documents: Vec<&'a dyn Described>, settings: &'a Settings) -> Self {
        let (linked, lacking, problems, makers, held) = Default::default();
        Self { documents, settings, linked, lacking, problems, makers, held }
    }

    /// The documents that make all that `problems` miss, if others than the one at `target` do.
    fn makers_of(&self, target: &Target, problems: &Problems) -> Option<Vec<Target>> {
        let maker_of = |missing: &String| {
            let makes_it = |links: &Links| links.makes.iter().any(|it| has_word(missing, &it.name));
            // Documents of one kind are ordered by that kind.
            let mut others =
                self.linked().iter().filter(|(_, it)| it.address.kind() != target.address.kind());
            others
                .find(|(links, it)| makes_it(links) && !self.lacking.contains(it))
                .map(|(_, it)| it.clone())
        };
        let faults = problems.iter().filter(|it| !it.is_warning());
        faults.map(|it| it.missing_names().iter().find_map(maker_of)).collect()
    }

    fn linked(&self) -> &[(Links, Target)] {
        self.linked.get_or_init(|| {
            let active = self.documents.iter().filter(|it| !it.is_suspended());
            let targets = active.map(|it| (it.target(self.settings), it));
            targets.map(|(target, it)| (it.links(&target.region), target)).collect()
        })
    }

    /// Whether other documents make all that `problems` miss.
    pub(crate) fn is_made_by_others(&self, target: &Target, problems: &Problems) -> bool {
        self.makers_of(target, problems).is_some()
    }

    /// Has the document at `target` wait, or gives its `problems` back.
    pub(crate) fn add(&mut self, target: Target, problems: Problems) -> Result<(), Problems> {
        let Some(makers) = self.makers_of(&target, &problems) else { return Err(problems) };
        self.makers.extend(makers);
        let own = self.documents.iter().filter(|it| it.target(self.settings) == target);
        self.held
            .extend(own.map(|it| (it.links(&target.region), target.address.kind().to_owned())));
        self.lacking.push(target);
        self.problems.extend(problems);
        Ok(())
    }

    /// Has those of `documents` wait that need a waiting one, and gives their places in rising order.
    pub(crate) fn hold_dependents(
        &mut self,
        documents: &[&dyn Described],
        plan: &mut Graph,
    ) -> Vec<usize> {
        if self.held.is_empty() {
            return Vec::new();
        }
        let mut free = Vec::new();
        for (at, document) in documents.iter().enumerate() {
            let target = document.target(self.settings);
            if !document.is_suspended() && !self.makers.contains(&target) {
                free.push((at, document.links(&target.region), target));
            }
        }
        let (mut places, mut waits, mut next) = (Vec::new(), Planned::<Op>::default(), 0);
        while let Some((needed, sort)) = self.held.get(next) {
            let sort = sort.clone();
            let dependents: Vec<_> =
                free.extract_if(.., |(_, links, _)| links.needs(needed)).collect();
            for (at, links, target) in dependents {
                places.push(at);
                waits.wait(target, format!("is planned once the {sort} that it needs is"));
                self.held.push((links, sort.clone()));
            }
            next += 1;
        }
        plan.absorb(waits.plan);
        places.sort_unstable();
        places
    }

    /// Says in `plan` who waits for whom. If it changes none of the makers, the faults stand.
    pub(crate) fn announce(self, plan: &mut Graph) -> Result<(), Error> {
        let is_pending = |maker: &Target| {
            let mut sections = plan.sections.iter().filter(|it| it.target == *maker);
            sections.any(|it| !it.changes.is_empty() || !it.refusals.is_empty())
        };
        if !self.makers.iter().all(is_pending) {
            return Err(Error::Files(self.problems));
        }
        let makers = listed(self.makers.iter().map(|it| &it.address));
        let mut waits = Planned::<Op>::default();
        for target in self.lacking {
            waits.wait(target, format!("is planned once what it names is made, by {makers}"));
        }
        plan.absorb(waits.plan);
        Ok(())
    }
}
