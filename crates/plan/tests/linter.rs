//! The linter passes an honest plan, and finds each way in which one can lie.

use keelctl_plan::{
    Action, Address, Change, Draft, Fate, FieldChange, Impact, Loss, Operation, Plan, Secrets,
    Target, Violation, lint,
};

struct Op(Impact);

impl Operation for Op {
    fn impact(&self) -> Impact {
        self.0.clone()
    }
}

fn address() -> Address {
    Address::new("stack", "shop")
}

fn draft() -> Draft<Op> {
    Draft::new(Target { address: address(), region: "eu-west-1".into() })
}

fn violations(draft: Draft<Op>) -> Vec<Violation> {
    lint(&draft.finish(), &Secrets::new(["hunter2".to_owned(), "hidden".to_owned()]))
}

fn of_one_step(change: Change, impact: Impact) -> Vec<Violation> {
    let mut draft = draft();
    let shown = draft.show(change);
    draft.step(shown, "do it", [], Op(impact));
    violations(draft)
}

fn update() -> Change {
    Change::new(address(), Action::Update)
}

#[test]
fn a_write_needs_a_change_and_a_read_does_not() {
    let mut draft = draft();
    draft.check("look", [], Op(Impact::Reads));
    let write = draft.check("write", [], Op(Impact::Writes));
    assert_eq!(violations(draft), [Violation::UnshownWrite(write)]);
    assert_eq!(of_one_step(update(), Impact::Writes), []);
}

#[test]
fn a_change_that_is_taken_out_of_a_plan_leaves_its_step_unshown() {
    let mut draft = draft();
    let shown = draft.show(update());
    let step = draft.step(shown, "update", [], Op(Impact::Writes));
    let mut plan = draft.finish();
    plan.sections[0].changes.clear();
    assert_eq!(lint(&plan, &Secrets::default()), [Violation::UnshownWrite(step)]);
}

#[test]
fn a_change_needs_a_step_unless_a_partial_plan_announces_it() {
    let mut shown = draft();
    shown.show(update());
    assert_eq!(violations(shown), [Violation::MissingStep(address())]);

    let announced = || {
        let mut draft = draft();
        draft.announce(update());
        draft
    };
    assert_eq!(violations(announced()), [Violation::MissingStep(address())]);
    let mut partial = announced();
    partial.show(Change::new(address().join("Queue"), Action::Wait));
    assert_eq!(violations(partial), []);
}

#[test]
fn a_deletion_is_shown_as_one_or_has_its_loss_or_is_harmless() {
    let deletes = || Impact::Deletes("AWS::SQS::Queue");
    let queue = address().join("Queue");
    let loss = Loss::new(queue.clone(), "AWS::SQS::Queue", Fate::Removed);
    let lossy = || Change { destroys: vec![loss.clone()], ..update() };
    assert!(matches!(of_one_step(update(), deletes())[..], [Violation::UnshownDeletion(..)]));
    assert_eq!(of_one_step(Change::new(address(), Action::Delete), deletes()), []);
    assert_eq!(of_one_step(lossy(), deletes()), []);
    assert_eq!(of_one_step(update(), Impact::Deletes("AWS::EC2::KeyPair")), []);

    assert_eq!(of_one_step(lossy(), Impact::Loses(vec![queue.clone()])), []);
    let more = of_one_step(lossy(), Impact::Loses(vec![queue, address().join("Table")]));
    assert!(matches!(&more[..], [Violation::UnshownDeletion(_, it)] if it == "stack/shop/Table"));
}

#[test]
fn steps_are_unique_and_have_no_cycle() {
    let mut twice = draft();
    twice.check("look", [], Op(Impact::Reads));
    let again = twice.check("look", [], Op(Impact::Reads));
    assert_eq!(violations(twice), [Violation::DuplicateStep(again)]);

    let mut circle = draft();
    let first = circle.check("a", [], Op(Impact::Reads));
    let second = circle.check("b", [first], Op(Impact::Reads));
    circle.steps_mut()[0].after.push(second);
    assert!(matches!(violations(circle)[..], [Violation::Unordered(..)]));
}

#[test]
fn a_wait_for_a_later_step_moves_that_step_forward() {
    let mut draft = draft();
    draft.check("a", [], Op(Impact::Reads));
    let later = draft.check("b", [], Op(Impact::Reads));
    draft.steps_mut()[0].after.push(later);
    assert_eq!(violations(draft), []);
}

#[test]
fn a_secret_is_found_in_a_value_a_note_or_a_refusal_and_its_placeholder_is_none() {
    let leak = [Violation::Secret(draft().target().clone())];
    let with = |value: &str| update().with_fields(vec![FieldChange::new("a", (), vec![value])]);
    assert_eq!(of_one_step(with("is hunter2"), Impact::Writes), leak);
    assert_eq!(of_one_step(with(FieldChange::HIDDEN), Impact::Writes), []);
    assert_eq!(of_one_step(update().note("hunter2"), Impact::Writes), leak);
    let mut refused = draft();
    refused.refuse(&address(), "hunter2 is too short", "Lengthen it.");
    assert_eq!(violations(refused), leak);
}

#[test]
fn two_sections_may_have_one_target() {
    let plan_of = |part: &str| {
        let mut draft = draft();
        let shown = draft.show(Change::new(address().join(part), Action::Update));
        draft.step(shown, part, [], Op(Impact::Writes));
        draft.finish()
    };
    let both = Plan::from_iter([plan_of("nodegroup/web"), plan_of("nodepool/web")]);
    assert_eq!(lint(&both, &Secrets::default()), []);
}
