//! The plan: what users review, and the steps that carry it out.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    Action, Address, Change, Consent, Failure, Loss, Refusal, Step, Target, count, shell_word,
};

/// Every decision of one run, as data. `Op` is what an engine knows how to carry out.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan<Op> {
    /// What users review, by top-level thing.
    pub sections: Vec<Section>,
    /// What apply does. A plan with no changes may still have steps that only check health.
    pub steps: Vec<Step<Op>>,
    /// What the plan was made against. If one of these has changed, the plan is stale.
    pub premises: Vec<Premise>,
}

/// The revision of one thing at the time of planning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Premise {
    /// What sort of thing it is. The controller's approvals hash the other fields, and not this.
    #[serde(skip)]
    pub kind: PremiseKind,
    /// The top-level thing whose plan relies on it.
    pub target: Target,
    /// Its name in that region.
    pub name: String,
    /// Changes whenever it does. Unset if it did not exist.
    pub revision: Option<String>,
}

/// What a premise is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PremiseKind {
    /// A CloudFormation stack.
    Stack,
    /// An Auto Scaling group.
    AutoScalingGroup,
}

/// The part of a plan about one top-level thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// The thing.
    pub target: Target,
    /// What changes.
    pub changes: Vec<Change>,
    /// What does not change but is worth knowing.
    pub notices: Vec<Notice>,
    /// What keelctl will not do.
    pub refusals: Vec<Refusal>,
    /// The changes that a later plan of the same run carries out.
    #[serde(skip)]
    pub(crate) announced: Vec<Address>,
    /// The AWS account that it is in, if it is on AWS.
    #[serde(skip)]
    pub account: Option<String>,
    /// Its environment, in a project.
    #[serde(skip)]
    pub environment: Option<String>,
    /// The other top-level things that it comes after.
    #[serde(skip)]
    pub after: BTreeSet<Target>,
    /// Why all its changes are left to a later plan of the same run, if they are.
    #[serde(skip)]
    pub deferral: Option<Deferral>,
}

/// Why a thing's changes are shown now, and carried out by a later plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Deferral {
    /// It takes a value that may change first.
    Stale,
    /// It takes a value that is not there yet, and was planned with a stand-in.
    Unknown,
}

/// A remark about something that the plan leaves as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// What follows from it.
    #[serde(skip)]
    pub kind: NoticeKind,
    /// The thing concerned.
    pub address: Address,
    /// The remark.
    pub message: String,
}

/// What follows from a notice. Code decides by this, and never by the message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoticeKind {
    /// Nothing: it is only worth knowing.
    #[default]
    Remark,
    /// The files leave the thing out, and it stays until it is pruned.
    Undeclared,
    /// The thing could not be compared with the files, so an apply cannot claim success.
    Unchecked,
    /// The thing was changed outside CloudFormation, which an apply does not repair.
    Drift,
    /// The thing has a change, which `--target` or `--exclude` leaves out.
    LeftOut,
    /// The change can be reviewed, but needs something that this machine cannot reach.
    OutOfReach,
}

impl Section {
    /// A section that says nothing yet.
    pub fn new(target: Target) -> Self {
        let (changes, notices, refusals, announced) = Default::default();
        let (account, environment, after, deferral) = Default::default();
        Self {
            target,
            changes,
            notices,
            refusals,
            announced,
            account,
            environment,
            after,
            deferral,
        }
    }

    /// Adds a notice that something could not be checked. An apply then cannot claim success.
    pub fn not_checked(&mut self, address: &Address, message: impl Into<String>) {
        self.notice_of(NoticeKind::Unchecked, address, message);
    }

    /// Adds a remark.
    pub fn notice(&mut self, address: &Address, message: impl Into<String>) {
        self.notice_of(NoticeKind::Remark, address, message);
    }

    /// Adds a notice.
    pub fn notice_of(&mut self, kind: NoticeKind, address: &Address, message: impl Into<String>) {
        self.notices.push(Notice { kind, address: address.clone(), message: message.into() });
    }

    /// The notices of one kind.
    pub fn notices_of(&self, kind: NoticeKind) -> impl Iterator<Item = &Notice> {
        self.notices.iter().filter(move |notice| notice.kind == kind)
    }

    /// Whether something must come to rest before the remainder can be planned.
    pub fn is_partial(&self) -> bool {
        (self.deferral.is_some() && !self.changes.is_empty())
            || self.changes.iter().any(|change| change.action == Action::Wait)
    }
}

impl<Op> Default for Plan<Op> {
    fn default() -> Self {
        Self { sections: Vec::new(), steps: Vec::new(), premises: Vec::new() }
    }
}

impl<Op> Plan<Op> {
    /// All changes.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.sections.iter().flat_map(|section| &section.changes)
    }

    /// Whether apply would change anything.
    pub fn has_changes(&self) -> bool {
        self.changes().next().is_some()
    }

    /// Whether something must come to rest before the remainder can be planned.
    pub fn is_partial(&self) -> bool {
        self.sections.iter().any(Section::is_partial)
    }

    /// All refusals.
    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.sections.iter().flat_map(|section| &section.refusals)
    }

    /// Makes a refusal of each change that cannot be applied from here.
    pub fn refuse_out_of_reach(&mut self) {
        let hint = "Run this from where the cluster's endpoint can be reached, as a caller that administers it.";
        for Section { notices, refusals, .. } in &mut self.sections {
            let unreachable = notices.extract_if(.., |it| it.kind == NoticeKind::OutOfReach);
            refusals.extend(unreachable.map(|it| Refusal::new(&it.address, it.message, hint)));
        }
    }

    /// Fails if it has a refusal. Such a plan is never applied, even in part.
    pub fn check_refusals(&self) -> Result<(), Failure> {
        let reasons: Vec<_> =
            self.refusals().map(|it| format!("\n{}: {}", it.address, it.reason)).collect();
        if reasons.is_empty() {
            return Ok(());
        }
        let changes = count(reasons.len(), "change");
        let reasons = reasons.concat();
        Err(Failure::refused(format!("{changes} refused, so none of the plan is applied{reasons}")))
    }

    /// Fails if it has a loss that `consent` does not cover.
    pub fn check_losses(&self, consent: &Consent) -> Result<(), Failure> {
        let losses = self.unasked_losses(consent);
        if losses.is_empty() {
            return Ok(());
        }
        let changes = count(losses.len(), "destructive change");
        let mut message =
            format!("{changes} not asked for by name, so none of the plan is applied");
        let remedies: BTreeSet<_> = losses.iter().filter_map(|it| it.remedy.as_deref()).collect();
        let mut hint = match Vec::from_iter(remedies).join("\n") {
            remedies if remedies.is_empty() => "If that is what you want, add:".to_owned(),
            remedies => remedies + "\nIf the loss is what you want, add:",
        };
        let mut named = BTreeSet::new();
        for Loss { address, kind, fate, .. } in losses {
            message += &format!("\n{address} ({kind}) {}", fate.phrase());
            if named.insert(address) {
                hint += &format!("\n--allow-destroy {}", shell_word(address.as_str()));
            }
        }
        Err(Failure::refused(message).hint(hint))
    }

    /// The losses that `consent` does not cover.
    pub fn unasked_losses(&self, consent: &Consent) -> Vec<&Loss> {
        self.changes().flat_map(|change| &change.destroys).filter(|l| !consent.covers(l)).collect()
    }

    /// The same plan, with each operation wrapped.
    pub fn map<Other>(self, wrap: impl Fn(Op) -> Other) -> Plan<Other> {
        let Self { sections, steps, premises } = self;
        Plan { sections, steps: steps.into_iter().map(|it| it.map(&wrap)).collect(), premises }
    }

    /// Appends another plan.
    pub fn absorb<Other: Into<Op>>(&mut self, other: Plan<Other>) {
        let Plan { sections, steps, premises } = other.map(Into::into);
        self.sections.extend(sections);
        self.steps.extend(steps);
        self.premises.extend(premises);
    }

    /// Adds a second plan of things that this one has already, to their own sections.
    pub fn merge(&mut self, other: Self) {
        for more in other.sections {
            let Some(section) = self.sections.iter_mut().find(|it| it.target == more.target) else {
                self.sections.push(more);
                continue;
            };
            let Section { changes, notices, refusals, announced, .. } = more;
            section.changes.extend(changes);
            section.notices.extend(notices);
            section.refusals.extend(refusals);
            section.announced.extend(announced);
        }
        self.steps.extend(other.steps);
        self.premises.extend(other.premises);
    }

    /// Moves each step behind those that it waits for, and no further. A cycle is left to the linter.
    pub fn sort_steps(&mut self) {
        let places: HashMap<_, _> =
            self.steps.iter().enumerate().map(|(at, step)| (step.id.clone(), at)).collect();
        let mut unplaced: Vec<_> = std::mem::take(&mut self.steps).into_iter().map(Some).collect();
        let mut is_entered = vec![false; unplaced.len()];
        let mut open: Vec<usize> = (0..unplaced.len()).rev().collect();
        while let Some(&at) = open.last() {
            is_entered[at] = true;
            let waits = unplaced[at].iter().flat_map(|step| &step.after);
            match waits.filter_map(|id| places.get(id)).filter(|it| !is_entered[**it]).min() {
                Some(first) => open.push(*first),
                None => self.steps.extend(open.pop().and_then(|at| unplaced[at].take())),
            }
        }
    }
}

impl<Op> FromIterator<Plan<Op>> for Plan<Op> {
    fn from_iter<I: IntoIterator<Item = Self>>(plans: I) -> Self {
        let mut whole = Self::default();
        plans.into_iter().for_each(|plan| whole.absorb(plan));
        whole
    }
}
