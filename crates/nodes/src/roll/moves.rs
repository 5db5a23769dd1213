//! Chooses the next move of a roll.
//!
//! The choice is a pure function of the group and its nodes as they are now. So a killed roll needs
//! no journal, and the rules can be tested against a simulated group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{FleetSnapshot, Limits, Member, Surge};

/// What a roll is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Goal {
    /// Replace the outdated members.
    Renew,
    /// Replace none, but give back an unfinished roll's surge.
    Trim {
        /// A size to shrink to as well.
        size: Option<u32>,
    },
}

/// How a member's node is. One that has not joined has no entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    /// NotReady or cordoned, so that taking it away costs no capacity.
    Unusable,
    Usable,
}

/// What draining a member's node would cost. One with no entry is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Load {
    /// Pods would have to move.
    Busy,
    /// A pod would be lost that nobody agreed to lose.
    Irreplaceable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Record(Surge),
    Resize {
        size: Option<u32>,
        max: u32,
    },
    /// Drain and terminate these, each with whether the group shrinks by it.
    Retire(Vec<(String, bool)>),
    /// The group or its new nodes are not there yet.
    Wait,
    /// Drop the record of the surge.
    Forget,
    Done,
}

/// A group's members, sorted into those to replace and those to keep.
struct Progress<'a> {
    snapshot: &'a FleetSnapshot,
    health: &'a BTreeMap<String, Health>,
    limits: &'a Limits,
    /// The size that the group ends with.
    base: u32,
    /// The members to replace, the least useful first.
    old: Vec<&'a Member>,
    /// The other members, in the same order.
    new: Vec<&'a Member>,
}

pub(super) fn next(
    snapshot: &FleetSnapshot,
    (health, loads): (&BTreeMap<String, Health>, &BTreeMap<String, Load>),
    goal: Goal,
    limits: &Limits,
) -> Move {
    let own_size = snapshot.surge.map_or(snapshot.size, |surge| surge.own_size(snapshot.size));
    // The fullest zones give first, or AWS would even them out by terminating nodes with no drain.
    let mut in_zone: BTreeMap<&str, usize> = BTreeMap::new();
    let mut members: Vec<&Member> = snapshot.members.iter().collect();
    let is_irreplaceable = |member: &Member| loads.get(&member.id) == Some(&Load::Irreplaceable);
    members.sort_by_key(|member| !is_irreplaceable(member));
    members.sort_by_cached_key(|member| {
        let rank = in_zone.entry(&member.zone).and_modify(|rank| *rank += 1).or_default();
        // A roll may have stopped because pods cannot run on its new node, which is then empty.
        let is_needed = goal == Goal::Trim { size: None } && loads.contains_key(&member.id);
        let usefulness = (health.get(&member.id), is_needed, !member.is_outdated);
        (is_irreplaceable(member), usefulness, Reverse(*rank))
    });
    let (base, (old, new)) = match goal {
        Goal::Renew => (own_size, members.into_iter().partition(|member| member.is_outdated)),
        Goal::Trim { size } => (own_size.min(size.unwrap_or(u32::MAX)), (Vec::new(), members)),
    };
    let progress = Progress { snapshot, health, limits, base, old, new };
    if progress.missing() == 0 && snapshot.members.len() > snapshot.size as usize {
        // The group is about to terminate one of its own choosing.
        Move::Wait
    } else if !progress.old.is_empty() {
        progress.surge().unwrap_or_else(|| progress.replace())
    } else if progress.extra() > 0 {
        progress.trim()
    } else if goal == Goal::Renew && !progress.is_settled() {
        Move::Wait
    } else {
        match snapshot.surge {
            Some(surge) if surge.max != snapshot.max => Move::Resize { size: None, max: surge.max },
            Some(_) => Move::Forget,
            None => Move::Done,
        }
    }
}

impl Progress<'_> {
    fn extra(&self) -> usize {
        (self.snapshot.size - self.base) as usize
    }

    fn missing(&self) -> usize {
        (self.snapshot.size as usize).saturating_sub(self.snapshot.members.len())
    }

    fn is_usable(&self, member: &Member) -> bool {
        member.is_in_service && self.health.get(&member.id) == Some(&Health::Usable)
    }

    /// Whether everything that was asked for is there and healthy.
    fn is_settled(&self) -> bool {
        self.missing() == 0 && self.new.iter().all(|member| self.is_usable(member))
    }

    /// Grows the group. The surge is recorded first, so that a later run can always take it back.
    fn surge(&self) -> Option<Move> {
        let FleetSnapshot { size, max, surge, .. } = *self.snapshot;
        let wanted = self.limits.surge_of(self.base).min(self.old.len().try_into().ok()?);
        let extra = wanted.max(size - self.base);
        if surge.is_none_or(|surge| surge.size != self.base || surge.extra < extra) {
            let max = surge.map_or(max, |surge| surge.max);
            return Some(Move::Record(Surge { size: self.base, extra, max }));
        }
        let grown = self.base + wanted;
        (size < grown).then_some(Move::Resize { size: Some(grown), max: max.max(grown) })
    }

    fn replace(&self) -> Move {
        let usable = self.snapshot.members.iter().filter(|member| self.is_usable(member)).count();
        let floor = self.base.saturating_sub(self.limits.unavailable_of(self.base));
        let spare = usable.saturating_sub(floor as usize);
        let (sound, unsound): (Vec<&Member>, Vec<&Member>) =
            self.old.iter().partition(|member| self.is_usable(member));
        let has_usable_new = self.new.iter().any(|member| self.is_usable(member));
        let most = match has_usable_new {
            true => self.limits.at_once(self.base),
            // No surge, or one that older nodes have filled: a single node makes room for the first.
            false => usize::from(self.new.is_empty() && self.missing() == 0),
        };
        // A node that is cordoned or NotReady may still hold pods, which need somewhere to go.
        let may_go = |member: &&Member| self.is_settled() || !self.health.contains_key(&member.id);
        let mut going: Vec<&Member> = unsound.into_iter().filter(may_go).take(most).collect();
        if going.is_empty() {
            going = sound.into_iter().take(most.min(spare)).collect();
        }
        let unneeded = self.extra().saturating_sub(self.old.len() - going.len());
        retire(going, unneeded)
    }

    /// Gives back what is beyond the group's size.
    fn trim(&self) -> Move {
        if self.missing() > 0 {
            let unlaunched = self.missing().min(self.extra());
            let size = self.snapshot.size - u32::try_from(unlaunched).unwrap_or_default();
            return Move::Resize { size: Some(size), max: self.snapshot.max };
        }
        let most = self.extra().min(self.limits.at_once(self.snapshot.size));
        retire(self.new.iter().copied().take(most).collect(), most)
    }
}

fn retire(members: Vec<&Member>, shrinking: usize) -> Move {
    let ids = members.iter().enumerate().map(|(at, member)| (member.id.clone(), at < shrinking));
    if members.is_empty() { Move::Wait } else { Move::Retire(ids.collect()) }
}
