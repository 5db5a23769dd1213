//! `--target` and `--exclude`: which part of a plan a run carries out.

use std::collections::{BTreeSet, HashMap, HashSet};

use wildmatch::WildMatch;

use crate::{Action, Address, NoticeKind, Plan, Section, Step, Target};

/// The addresses that a run is limited to, and those that it leaves alone.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Globs. With none, everything is a target.
    pub targets: Vec<String>,
    /// Globs, which win over `targets`.
    pub excludes: Vec<String>,
    /// The run's environment, which an address may have as a suffix.
    pub environment: Option<String>,
    /// Whether `cluster/C` as a target is all of the cluster, and not its control plane alone.
    pub takes_whole_clusters: bool,
}

impl Selection {
    /// Whether it leaves nothing out.
    pub fn is_everything(&self) -> bool {
        self.targets.is_empty() && self.excludes.is_empty()
    }

    fn names(&self, patterns: &[String], address: &Address, region: &str) -> bool {
        let forms = address.forms(Some(region), self.environment.as_deref());
        patterns.iter().any(|it| forms.iter().any(|form| WildMatch::new(it).matches(form.as_str())))
    }

    /// Whether the thing, or one that it is inside, is excluded.
    pub fn excludes(&self, address: &Address, region: &str) -> bool {
        address.ancestors().any(|it| self.names(&self.excludes, &it, region))
    }

    /// Whether the thing, or one that it is inside, is a target.
    pub fn targets(&self, address: &Address, region: &str) -> bool {
        let is_control_plane = |it: &Address| {
            it.kind() == "cluster" && it.ancestors().count() == 1 && !self.takes_whole_clusters
        };
        let mut around = address.ancestors().filter(|it| it == address || !is_control_plane(it));
        self.targets.is_empty() || around.any(|it| self.names(&self.targets, &it, region))
    }

    /// Whether `pattern` could name this top-level thing or something inside it.
    pub fn reaches(&self, pattern: &str, target: &Target) -> bool {
        let inside = format!("{}/", target.address);
        let literal = pattern.split(['*', '?']).next().unwrap_or_default();
        let place = pattern.split_once('@').map(|(_, it)| it).filter(|it| !it.contains('/'));
        let is_here = place.is_none_or(|place| {
            self.names(&[format!("{}@{place}", target.address)], &target.address, &target.region)
        });
        let pattern = [pattern.to_owned()];
        target.address.ancestors().any(|it| self.names(&pattern, &it, &target.region))
            || (is_here && literal.starts_with(&inside))
            || (is_here && literal != pattern[0] && inside.starts_with(literal))
    }

    /// Whether anything of a top-level thing may be selected for its own sake.
    pub fn may_select(&self, target: &Target) -> bool {
        // A document inside a cluster, such as a release, is no part of its control plane.
        let is_inside = |pattern: &String| {
            let is_around = !pattern.contains(['*', '?'])
                && !pattern.starts_with(&format!("{}/", target.address));
            self.reaches(pattern, target)
                && (!is_around || self.targets(&target.address, &target.region))
        };
        !self.excludes(&target.address, &target.region)
            && (self.targets.is_empty() || self.targets.iter().any(is_inside))
    }

    /// Takes out of `plan` what is not selected, and gives the steps that went. All of the `needed`
    /// things counts as targeted.
    ///
    /// A change stays or goes with all its steps, and a step with all its changes. What a target
    /// needs comes with it, and what needs an excluded change goes with that. A refusal stays, unless all of
    /// its top-level thing is excluded.
    pub fn apply<Op>(&self, plan: &mut Plan<Op>, needed: &BTreeSet<Target>) -> Vec<Step<Op>> {
        if self.is_everything() {
            return Vec::new();
        }
        plan.sort_steps();
        let is_kept = self.kept_steps(plan, needed);
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        // A step that only took its turn behind one that goes, takes that one's place in the order.
        let mut in_place_of: HashMap<_, Vec<_>> = HashMap::new();
        for (mut step, is_kept) in std::mem::take(&mut plan.steps).into_iter().zip(is_kept) {
            let waits = std::mem::take(&mut step.after).into_iter();
            let waits = waits.flat_map(|id| in_place_of.get(&id).cloned().unwrap_or(vec![id]));
            step.after = Vec::from_iter(waits.collect::<BTreeSet<_>>());
            if !is_kept {
                in_place_of.insert(step.id.clone(), step.after.clone());
            }
            if is_kept { &mut kept } else { &mut dropped }.push(step);
        }
        for section in &mut plan.sections {
            self.narrow(section, &kept, &dropped);
        }
        plan.steps = kept;
        dropped
    }

    fn kept_steps<Op>(&self, plan: &Plan<Op>, needed: &BTreeSet<Target>) -> Vec<bool> {
        let steps = &plan.steps;
        let places: HashMap<_, _> = steps.iter().map(|it| &it.id).zip(0..).collect();
        let mut serving: HashMap<_, Vec<usize>> = HashMap::new();
        let (mut needs, mut needed_by) = (Vec::new(), vec![Vec::new(); steps.len()]);
        for (at, step) in steps.iter().enumerate() {
            step.serves
                .iter()
                .for_each(|it| serving.entry((&step.target, it)).or_default().push(at));
            let own = step.needs.as_ref().unwrap_or(&step.after).iter();
            let own: Vec<usize> = own.filter_map(|id| places.get(id).copied()).collect();
            own.iter().for_each(|other| needed_by[*other].push(at));
            needs.push(own);
        }
        let spread = |mut open: Vec<usize>, edges: &[Vec<usize>]| {
            let mut is_reached = vec![false; steps.len()];
            while let Some(at) = open.pop() {
                if !std::mem::replace(&mut is_reached[at], true) {
                    let step = &steps[at];
                    open.extend(&edges[at]);
                    open.extend(step.serves.iter().flat_map(|it| &serving[&(&step.target, it)]));
                }
            }
            is_reached
        };
        let those = |test: &dyn Fn(&Target, &Address) -> bool| -> Vec<usize> {
            let chosen = serving.iter().filter(|((target, address), _)| test(target, address));
            chosen.flat_map(|(_, steps)| steps.iter().copied()).collect()
        };
        let is_banned =
            spread(those(&|it, address| self.excludes(address, &it.region)), &needed_by);
        // What a wait hides may be a target.
        let waits = plan.sections.iter().flat_map(|section| {
            let waits = section.changes.iter().filter(|it| it.action == Action::Wait);
            waits.map(|it| (&section.target, &it.address))
        });
        let waits: HashSet<_> = waits.collect();
        let mut wanted = those(&|it, address| {
            needed.contains(it)
                || self.targets(address, &it.region)
                || waits.contains(&(it, address))
        });
        wanted.retain(|at| !is_banned[*at]);
        let mut is_kept = spread(wanted, &needs);
        for at in (0..steps.len()).filter(|at| steps[*at].serves.is_empty()) {
            is_kept[at] = needs[at].iter().all(|other| is_kept[*other]);
        }
        is_kept
    }

    fn narrow<Op>(&self, section: &mut Section, kept: &[Step<Op>], dropped: &[Step<Op>]) {
        let target = section.target.clone();
        let served = |steps: &[Step<Op>]| -> HashSet<Address> {
            let own = steps.iter().filter(|it| it.target == target);
            own.flat_map(|it| it.serves.iter().cloned()).collect()
        };
        let (staying, going) = (served(kept), served(dropped));
        // A later round is only worth announcing if this one gets somewhere.
        let is_stuck = staying.is_empty() && !going.is_empty();
        let goes = |address: &Address| {
            going.contains(address)
                || (!staying.contains(address)
                    && (is_stuck || self.excludes(address, &target.region)))
        };
        let left_out: Vec<_> = section.changes.extract_if(.., |it| goes(&it.address)).collect();
        section.notices.retain(|it| !self.excludes(&it.address, &target.region));
        if self.excludes(&target.address, &target.region) {
            section.refusals.clear();
        }
        let mut told = HashSet::new();
        for change in left_out {
            let why = match &change.address {
                it if self.excludes(it, &target.region) => "by --exclude",
                it if self.targets(it, &target.region) => "since it needs what is left out",
                _ => "by --target",
            };
            let is_part_of_stack = |it: &Address| it.kind() == "stack" || it != &target.address;
            if !change.address.ancestors().any(|it| told.contains(&it)) {
                section.notice_of(NoticeKind::LeftOut, &change.address, format!("left out, {why}"));
                told.extend(Some(change.address).filter(is_part_of_stack));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Change, Draft, listed};

    /// An upgrade: the control plane, then groups `a`, `b` and `c` in turn. `c` needs the add-on too.
    fn selected(targets: &[&str], excludes: &[&str]) -> String {
        let cluster = Address::new("cluster", "shop");
        let mut draft =
            Draft::<()>::new(Target { address: cluster.clone(), region: "here".into() });
        let mut add = |part: &str, after: &[&crate::StepId]| {
            let address = if part == "plane" { cluster.clone() } else { cluster.join(part) };
            let shown = draft.show(Change::new(address, Action::Update));
            draft.step(shown, part, after.iter().copied().cloned(), ())
        };
        let plane = add("plane", &[]);
        let addon = add("addon", &[&plane]);
        let a = add("a", &[&plane]);
        let b = add("b", &[&plane, &a]);
        let c = add("c", &[&addon, &b]);
        draft.check("check c", [c], ());
        let mut plan = draft.finish();
        plan.steps[3].needs = Some(vec![plane]);
        plan.steps[4].needs = Some(vec![addon]);
        let owned = |all: &[&str]| all.iter().map(ToString::to_string).collect();
        let (targets, excludes) = (owned(targets), owned(excludes));
        let environment = Some("prod".to_owned());
        Selection { targets, excludes, environment, ..Selection::default() }
            .apply(&mut plan, &BTreeSet::new());
        assert_eq!(plan.changes().count() + plan.sections[0].notices.len(), 5);
        let title = |id| &plan.steps.iter().find(|it| it.id == id).unwrap().title;
        let line = |it: &Step<()>| {
            format!("{}<{}>", it.title, listed(it.after.iter().cloned().map(title)))
        };
        plan.steps.iter().map(line).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_target_brings_what_it_needs_and_not_what_it_only_follows() {
        assert_eq!(selected(&["cluster/shop"], &[]), "plane<>");
        assert_eq!(selected(&["cluster/shop/b@prod"], &[]), "plane<> b<plane>");
        assert_eq!(selected(&["cluster/shop/b@dev"], &[]), "");
    }

    #[test]
    fn an_exclusion_takes_what_needs_it_and_the_rest_keep_their_turns() {
        assert_eq!(selected(&[], &["*/addon"]), "plane<> a<plane> b<a, plane>");
        assert_eq!(
            selected(&[], &["cluster/shop/b"]),
            "plane<> addon<plane> a<plane> c<a, addon, plane> check c<c>"
        );
    }
}
