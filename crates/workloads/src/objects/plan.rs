//! Plans one set of objects, as a pure function of what was observed.

use keelctl_plan::{
    Action, Address, Change, Draft, FieldChange, NoticeKind, Refusal, Shown, StepId, listed,
};
use serde_json::{Value, json};

use super::apply::{Apply, Delete};
use super::inventory::{address, owner};
use super::observe::{DIGEST, Declared, DryRun, Observed};
use crate::cluster::Placement;
use crate::fields::{Hidden, object_leaves};
use crate::losses::{Extent, loss};
use crate::object::{
    LiveObjects, OWNER, Object, ObjectId, annotation, controller_of, is_kept, release_of,
};
use crate::op::{Op, Task};
use crate::ties::Ties;

/// A new object's other fields are in its file.
const MOST_NEW_FIELDS: usize = 12;

/// What a set's plan depends on, beside its own objects.
pub struct Context<'a> {
    pub placement: &'a Placement,
    pub adopt: bool,
    pub prune: bool,
    /// Whether the cluster is there already.
    pub is_live: bool,
    /// The owners, as objects name them, of the cluster's other sets in the files.
    pub siblings: Vec<String>,
    /// The objects that those declare.
    pub elsewhere: Vec<ObjectId>,
    pub secrets: &'a [String],
}

fn address_of(placement: &Placement, id: &ObjectId) -> Address {
    address(placement).join(&id.label(&placement.namespace))
}

pub fn converge(cx: &Context, seen: &Observed, draft: &mut Draft<Op>) {
    let (placement, whole) = (cx.placement, address(cx.placement));
    let bodies = seen.declared.iter().flat_map(|it| it.live.iter().chain([&it.object.body]));
    let hidden = Hidden::in_objects(bodies).with(cx.secrets.iter().cloned());
    let (mut shown, mut changed, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    if !seen.missing_namespaces.is_empty() {
        let note = format!("the namespaces {} are made", listed(&seen.missing_namespaces));
        shown.push(draft.show(Change::new(whole.clone(), Action::Update).note(note)));
    }
    for declared in &seen.declared {
        let address = address_of(placement, &declared.object.id);
        let action = match action(cx, declared) {
            Ok(action) => action,
            Err((reason, hint)) => {
                draft.refuse(&address, reason, hint);
                continue;
            }
        };
        let Some(mut change) = change(&address, action, declared, &hidden) else { continue };
        if let Some(doubt) = doubt(&address, declared, seen, &hidden, &mut change) {
            // No CRD can be in a group without a dot, so nothing will change the cluster's mind.
            match declared.object.id.group.contains('.') {
                true => doubts.push(doubt),
                false => draft.add_refusals([doubt]),
            }
        }
        shown.push(draft.show(change));
        changed.push(declared);
    }
    let is_listed = |it: &Declared| seen.inventory.objects.contains(&it.object.id);
    if shown.is_empty() && !draft.is_refused() && !seen.declared.iter().all(is_listed) {
        let note = "the cluster's list of its objects is written again";
        shown.push(draft.show(Change::new(whole.clone(), Action::Update).note(note)));
    }

    let all = || seen.declared.iter().map(|it| &it.object);
    let is_new = |it: &&&Declared| cx.is_live && it.live.is_none();
    let apply = Apply {
        placement: placement.clone(),
        all: all().cloned().collect(),
        objects: changed.iter().map(|it| it.object.clone()).collect(),
        new: changed.iter().filter(is_new).map(|it| it.object.id.clone()).collect(),
        hidden: hidden.clone(),
    };
    let op = Op {
        doubts,
        ..Op::new(&placement.cluster, Task::Apply(apply.into()), Ties::of(all()).placed(placement))
    };
    let applied = step(draft, &shown, "apply objects", None, op);
    if applied.is_none() && !seen.unready.is_empty() {
        seen.unready.iter().for_each(|it| draft.notice(&whole, hidden.scrub(it.clone())));
        let wait = Task::Await(all().map(|it| it.id.clone()).collect(), placement.timeout);
        draft.check("wait for objects", [], Op::new(&placement.cluster, wait, Ties::default()));
    }

    let undeclared = not_moved(&seen.undeclared, &cx.elsewhere);
    if cx.prune {
        return remove(draft, placement, (&undeclared, Extent::Objects), false, applied);
    }
    for id in undeclared.keys() {
        let message = "not in these files; left alone (--prune removes it)";
        draft.notice_of(NoticeKind::Undeclared, &address_of(placement, id), message);
    }
}

/// `live`, less those that another set of the files takes over.
pub fn not_moved(live: &LiveObjects, elsewhere: &[ObjectId]) -> LiveObjects {
    let is_it = |id: &ObjectId, other: &ObjectId| {
        (id.sort(), &id.name) == (other.sort(), &other.name)
            && (id.namespace.is_empty() || id.namespace == other.namespace)
    };
    let mut staying = live.clone();
    staying.retain(|id, _| !elsewhere.iter().any(|other| is_it(id, other)));
    staying
}

/// One step for all of `changes`, if there are any.
fn step(
    draft: &mut Draft<Op>,
    changes: &[Shown],
    title: &str,
    after: Option<StepId>,
    op: Op,
) -> Option<StepId> {
    let (first, rest) = changes.split_first()?;
    let step = draft.step(*first, title, after, op);
    rest.iter().for_each(|it| draft.also_serves(&step, *it));
    Some(step)
}

/// What applying it is, or the reason and hint of its refusal.
fn action(cx: &Context, declared: &Declared) -> Result<Action, (String, &'static str)> {
    let Some(live) = &declared.live else { return Ok(Action::Create) };
    if let Some(controller) = controller_of(live) {
        let reason = format!("{controller} manages it, and would undo any change");
        return Err((reason, "Leave it out here, or have that let go of it first."));
    }
    let other = annotation(live, OWNER);
    if other.is_some_and(|it| it == owner(cx.placement) || cx.siblings.iter().any(|own| own == it))
    {
        return Ok(Action::Update);
    }
    let release = release_of(live).map(|(namespace, name)| format!("release/{namespace}/{name}"));
    let reason = match release.as_deref().or(other) {
        Some(other) => format!("it belongs to {other}"),
        None => "it exists, and keelctl did not make it".to_owned(),
    };
    if cx.adopt {
        Ok(Action::Import)
    } else {
        Err((reason, "Take it over with `apply --adopt`, or choose another name."))
    }
}

/// Without keelctl's own annotations.
fn unmarked(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        let annotations = metadata.get_mut("annotations").and_then(Value::as_object_mut);
        if annotations.is_some_and(|all| {
            all.retain(|key, _| key != OWNER && key != DIGEST);
            all.is_empty()
        }) {
            metadata.shift_remove("annotations");
        }
    }
    object
}

/// `None` if applying it would change nothing.
fn change(
    address: &Address,
    action: Action,
    declared: &Declared,
    hidden: &Hidden,
) -> Option<Change> {
    let Declared { object: Object { id, body }, live, dry_run } = declared;
    let (mut change, wanted) = (Change::new(address.clone(), action), unmarked(body));
    let digest = annotation(body, DIGEST).unwrap_or_default();
    let Some(live) = live else {
        let is_plain = |path: &str| {
            ["apiVersion", "kind", "metadata.name", "metadata.namespace"].contains(&path)
        };
        change.fields = hidden.diff_object(id, &json!({}), &wanted);
        change.fields.retain(|it| !is_plain(&it.path));
        if change.fields.len() > MOST_NEW_FIELDS {
            let more = change.fields.split_off(MOST_NEW_FIELDS).len();
            change.fields.push(FieldChange::new("and", None::<&str>, format!("{more} more")));
        }
        return Some(change);
    };
    let is_marked =
        [OWNER, DIGEST].iter().all(|key| annotation(live, key) == annotation(body, key));
    match dry_run {
        DryRun::Accepted(next) => {
            change.fields = hidden.diff_object(id, &unmarked(live), &unmarked(next))
        }
        _ if is_marked => return None,
        _ => {
            let declared = object_leaves(&wanted);
            change.fields = hidden.diff_object(id, &unmarked(live), &wanted);
            change.fields.retain(|it| declared.contains_key(&it.path));
            change.notes.push(
                "not checked by a dry run, so a field that is removed is not shown".to_owned(),
            );
        }
    }
    if change.fields.is_empty() && action == Action::Update && !is_marked {
        let key = if annotation(live, DIGEST) == Some(digest) { OWNER } else { DIGEST };
        let path = format!("metadata.annotations.{key}");
        change.fields.push(FieldChange::new(path, annotation(live, key), annotation(body, key)));
    }
    (!change.fields.is_empty() || action == Action::Import).then_some(change)
}

/// What the cluster has against it now. A CRD that the same run brings may cure that.
fn doubt(
    address: &Address,
    declared: &Declared,
    seen: &Observed,
    hidden: &Hidden,
    change: &mut Change,
) -> Option<Refusal> {
    let object = &declared.object;
    let defines_it = |it: &&Declared| it.object.defined_sort() == Some(object.id.sort());
    let is_current = |it: &Declared| {
        it.live
            .as_ref()
            .is_some_and(|live| annotation(live, DIGEST) == annotation(&it.object.body, DIGEST))
    };
    let refusal = match &declared.dry_run {
        DryRun::Accepted(_) | DryRun::Skipped => return None,
        DryRun::Unserved => {
            change.notes.push("waits for its CRD".to_owned());
            let reason = format!(
                "the cluster has no {} in {}, and nothing in this plan brings it",
                object.id.kind,
                object.api_version()
            );
            Refusal::new(
                address,
                reason,
                "Check its `apiVersion` and `kind`, or add what installs its CRD.",
            )
        }
        DryRun::Rejected(why) => {
            let why = hidden.scrub(why.clone());
            change.notes.push(format!("as it is now, the cluster rejects it: {why}"));
            let hint = "Correct it. A field that cannot change needs an object of another name.";
            Refusal::new(address, format!("the cluster rejects it: {why}"), hint)
        }
    };
    seen.declared.iter().find(defines_it).is_none_or(is_current).then_some(refusal)
}

/// Deletes `objects`. With `is_whole`, the set itself goes too.
pub fn remove(
    draft: &mut Draft<Op>,
    placement: &Placement,
    (objects, extent): (&LiveObjects, Extent),
    is_whole: bool,
    after: Option<StepId>,
) {
    let whole = address(placement);
    // With the cluster, Karpenter's pools go last, and what only holds others need not go at all.
    let is_due = |id: &ObjectId| {
        extent == Extent::Objects
            || !(id.is_namespace() || id.is_crd() || id.group.starts_with("karpenter."))
    };
    for (id, _) in objects.iter().filter(|(_, it)| is_kept(it)) {
        draft.notice(
            &address_of(placement, id),
            "stays, since it has `helm.sh/resource-policy: keep`",
        );
    }
    let due =
        objects.iter().filter(|(id, it)| is_due(id) && controller_of(it).is_none() && !is_kept(it));
    let due: Vec<_> = due.map(|(id, body)| Object { id: id.clone(), body: body.clone() }).collect();
    let mut shown =
        Vec::from_iter(is_whole.then(|| draft.show(Change::new(whole.clone(), Action::Delete))));
    for Object { id, body } in &due {
        let mut change = Change::new(address_of(placement, id), Action::Delete);
        change.notes.extend((!is_whole).then(|| "not in these files".to_owned()));
        change.destroys.extend(loss((&whole, &placement.namespace), (id, body), extent));
        shown.push(draft.show(change));
    }
    let delete = Delete {
        placement: placement.clone(),
        ids: due.iter().map(|it| it.id.clone()).collect(),
        is_whole,
        extent,
    };
    let op = Op::new(&placement.cluster, Task::Delete(delete.into()), Ties::of(&due));
    step(draft, &shown, "delete objects", after, op);
}
