//! The moves of a roll, played against a simulated group.

use std::collections::BTreeMap;

use keelctl_plan::Amount;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Goal;
use super::moves::{Health, Load, Move, next};
use crate::{FleetSnapshot, Limits, Member, Surge};

struct Group {
    snapshot: FleetSnapshot,
    health: BTreeMap<String, Health>,
    loads: BTreeMap<String, Load>,
    launched: u32,
    /// Whether new members ever join.
    is_bootable: bool,
}

impl Group {
    fn outdated(size: u32, max: u32) -> Self {
        let member = |n| Member {
            id: format!("old-{n}"),
            is_outdated: true,
            is_in_service: true,
            ..Member::default()
        };
        let members: Vec<Member> = (0..size).map(member).collect();
        let health = members.iter().map(|member| (member.id.clone(), Health::Usable)).collect();
        Self {
            snapshot: FleetSnapshot { size, max, surge: None, members },
            health,
            loads: BTreeMap::new(),
            launched: 0,
            is_bootable: true,
        }
    }

    fn usable(&self) -> u32 {
        self.health.values().filter(|health| **health == Health::Usable).count() as u32
    }

    /// One thing that the cloud does by itself.
    fn tick(&mut self) {
        let unjoined =
            |member: &&Member| !member.is_outdated && !self.health.contains_key(&member.id);
        if self.snapshot.members.len() < self.snapshot.size as usize {
            self.launched += 1;
            let id = format!("new-{}", self.launched);
            self.snapshot.members.push(Member {
                id,
                is_outdated: false,
                is_in_service: true,
                ..Member::default()
            });
        } else if let Some(member) =
            self.snapshot.members.iter().find(unjoined).filter(|_| self.is_bootable)
        {
            self.health.insert(member.id.clone(), Health::Usable);
        }
    }

    /// With `is_killed`, the run ends after it has cordoned its nodes.
    fn play(&mut self, goal: Goal, limits: &Limits, is_killed: bool) -> Move {
        let chosen = next(&self.snapshot, (&self.health, &self.loads), goal, limits);
        match &chosen {
            Move::Record(surge) => self.snapshot.surge = Some(*surge),
            Move::Forget => self.snapshot.surge = None,
            Move::Resize { size, max } => {
                (self.snapshot.size, self.snapshot.max) =
                    (size.unwrap_or(self.snapshot.size), *max);
                // Anything else makes the cloud terminate a node that was not drained.
                assert!(self.snapshot.members.len() as u32 <= self.snapshot.size);
                assert!(self.snapshot.size <= self.snapshot.max);
            }
            Move::Retire(members) if is_killed => members.iter().for_each(|(id, _)| {
                self.health.entry(id.clone()).and_modify(|health| *health = Health::Unusable);
            }),
            Move::Retire(members) => members.iter().for_each(|(id, shrinks)| {
                self.snapshot.members.retain(|member| member.id != *id);
                self.health.remove(id);
                self.snapshot.size -= u32::from(*shrinks);
            }),
            Move::Wait => self.tick(),
            Move::Done => {}
        }
        chosen
    }

    fn finish(&mut self, goal: Goal, limits: &Limits) {
        assert!((0..1000).any(|_| self.play(goal, limits, false) == Move::Done), "it never ends");
    }
}

fn limits() -> impl Strategy<Value = Limits> {
    let amount =
        || prop_oneof![(0..4u32).prop_map(Amount::Nodes), (0..=100u32).prop_map(Amount::Percent)];
    (amount(), amount()).prop_map(|(surge, unavailable)| Limits {
        surge,
        unavailable,
        ..Limits::default()
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_roll_keeps_its_limits_however_often_it_is_killed(
        size in 1..12u32,
        room in 0..3u32,
        limits in limits(),
        dice in prop::collection::vec((any::<bool>(), any::<bool>()), 0..40),
    ) {
        let mut group = Group::outdated(size, size + room);
        for (is_killed, cloud_acts) in dice.into_iter().chain(std::iter::repeat_n((false, false), 1000)) {
            if cloud_acts {
                group.tick();
            }
            if group.play(Goal::Renew, &limits, is_killed) == Move::Done {
                break;
            }
            prop_assert!(group.usable() + limits.unavailable_of(size) >= size);
            prop_assert!(group.snapshot.size <= size + limits.surge_of(size));
        }
        prop_assert_eq!((group.snapshot.size, group.snapshot.max, group.snapshot.surge), (size, size + room, None));
        prop_assert!(group.snapshot.members.iter().all(|member| !member.is_outdated));
        prop_assert_eq!((group.usable(), group.launched), (size, size));
    }

    #[test]
    fn nodes_that_never_join_cost_no_old_one_and_the_surge_can_be_given_back(
        size in 1..12u32,
        limits in limits(),
    ) {
        let mut group = Group { is_bootable: false, ..Group::outdated(size, size) };
        (0..100).for_each(|_| drop(group.play(Goal::Renew, &limits, false)));
        // With no surge, the first new node needs an old one's place.
        prop_assert_eq!(group.usable(), size - u32::from(limits.surge_of(size) == 0));
        let usable = group.usable();
        group.finish(Goal::Trim { size: None }, &limits);
        prop_assert_eq!((group.snapshot.size, group.snapshot.max, group.usable()), (size, size, usable));
    }
}

#[test]
fn a_size_that_the_autoscaler_raised_meanwhile_stays() {
    let (mut group, limits) = (Group::outdated(4, 10), Limits::default());
    (0..6).for_each(|_| drop(group.play(Goal::Renew, &limits, false)));
    group.snapshot.size += 3;
    group.finish(Goal::Renew, &limits);
    assert_eq!((group.snapshot.size, group.usable()), (7, 7));
}

#[test]
fn a_surge_reads_back() {
    let surge = Surge { size: 6, extra: 2, max: 9 };
    assert_eq!(surge.to_string(), "v1 size=6 extra=2 max=9");
    assert_eq!(Surge::parse("v1 size=6 extra=2 max=9"), Some(surge));
    assert_eq!(Surge::parse("v2 size=6 extra=2 max=9"), None);
}

#[test]
fn shrinking_leaves_the_zones_even() {
    let mut group = Group::outdated(6, 6);
    for (member, zone) in group.snapshot.members.iter_mut().zip(["a", "a", "b", "b", "b", "c"]) {
        member.zone = zone.to_owned();
    }
    group.finish(Goal::Trim { size: Some(3) }, &Limits::default());
    let zones: Vec<&str> = group.snapshot.members.iter().map(|it| it.zone.as_str()).collect();
    assert_eq!(zones, ["a", "b", "c"]);
}

#[test]
fn shrinking_spares_a_node_whose_pod_would_be_lost() {
    for spared in ["old-0", "old-1", "old-2"] {
        let mut group = Group::outdated(3, 3);
        group.loads.insert(spared.to_owned(), Load::Irreplaceable);
        group.finish(Goal::Trim { size: Some(1) }, &Limits::default());
        assert_eq!(group.snapshot.ids(), [spared]);
    }
}

#[test]
fn a_stopped_roll_gives_back_the_node_that_no_pod_went_to() {
    let (mut group, limits) = (Group::outdated(1, 1), Limits::default());
    group.loads.insert("old-0".to_owned(), Load::Busy);
    while group.usable() < 2 {
        group.play(Goal::Renew, &limits, false);
    }
    group.finish(Goal::Trim { size: None }, &limits);
    assert_eq!(group.snapshot.ids(), ["old-0"]);
}
