//! Plans one release, as a pure function of what is wanted and what was observed.

use keelctl_plan::{Action, Address, Change, Draft, FieldChange, Loss, Refusal, listed, word};
use serde_json::{Value, json};

use super::apply::{Adopt, Install, Uninstall};
use super::observe::{CrdChange, Observed, Preview};
use super::wanted::{Wanted, address, was_secret};
use crate::cluster::Placement;
use crate::fields::{Hidden, VALUES, leaves};
use crate::helm::chart::Chart;
use crate::helm::program::Rendered;
use crate::helm::record::{ChartMetadata, History, Revision, Status};
use crate::losses::{Extent, loss};
use crate::object::{Object, ObjectId, annotation, release_of};
use crate::op::{Op, Task};
use crate::ties::Ties;

const MOST_FIELDS: usize = 8;
const LONGEST_VALUE: usize = 80;

/// On what terms a release that keelctl did not install may be changed.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub adopt: bool,
    /// Whether it counts as ours anyway, as eksctl's Karpenter does.
    pub is_claimed: bool,
}

/// Why the release must be left as it is.
pub fn objection(address: &Address, seen: &Observed, terms: Terms) -> Option<Refusal> {
    if let Some(controller) = seen.controller() {
        let reason = format!("{controller} manages its objects, and would undo any change");
        let hint = format!(
            "Change it where {controller} reads it, or have {controller} let go of it first."
        );
        return Some(Refusal::new(address, reason, hint));
    }
    let History { latest, is_ours, .. } = seen.installed().filter(|_| !terms.adopt)?;
    if !is_ours && !terms.is_claimed {
        let reason = "a release of this name exists, and keelctl did not install it";
        return Some(Refusal::new(
            address,
            reason,
            "Take it over with `apply --adopt`, or choose another name.",
        ));
    }
    (latest.status.is_unfinished() && !latest.was_made_by_keelctl()).then(|| {
        let reason = format!(
            "revision {} is {}, and keelctl did not start it",
            latest.number,
            word(latest.status)
        );
        Refusal::new(
            address,
            reason,
            "Wait for that `helm` to end. If it was killed, `apply --adopt` recovers the release.",
        )
    })
}

fn title(verb: &str, placement: &Placement) -> String {
    format!("{verb} release {}/{}", placement.namespace, placement.name)
}

fn adopts(seen: &Observed, terms: Terms) -> bool {
    seen.installed().is_some_and(|it| !it.is_ours && !terms.is_claimed)
}

/// For a release that is as the files say.
pub fn settled(draft: &mut Draft<Op>, wanted: &Wanted, seen: &Observed, terms: Terms) {
    let (placement, mut after) = (&wanted.placement, None);
    let op = |task| Op::new(&placement.cluster, task, Ties::default());
    if let Some(History { latest, .. }) = seen.installed().filter(|_| adopts(seen, terms)) {
        let change = Change::new(wanted.address(), Action::Import);
        let change = draft.show(change.note("it is as the files say, so it gets no new revision"));
        let chart = ChartMetadata { name: latest.chart.clone(), version: latest.version.clone() };
        let labels = wanted.labels(latest.number, &chart);
        let adopt = Adopt { placement: placement.clone(), revision: latest.number, labels };
        after =
            Some(draft.step(change, title("adopt", placement), [], op(Task::Adopt(adopt.into()))));
    }
    if !seen.unready.is_empty() {
        let hidden = wanted.hidden(seen.history.as_ref(), &[], &seen.live);
        seen.unready
            .iter()
            .for_each(|it| draft.notice(&wanted.address(), hidden.scrub(it.clone())));
        let wait = Task::Await(seen.live.keys().cloned().collect(), placement.timeout);
        draft.check(title("wait for", placement), after, op(wait));
    }
}

/// For a release that needs a new revision.
pub fn revise(
    draft: &mut Draft<Op>,
    wanted: &Wanted,
    seen: &Observed,
    preview: &Preview,
    terms: Terms,
) {
    let (address, placement, history) = (wanted.address(), &wanted.placement, seen.installed());
    let none = Rendered::default();
    let rendered = preview.rendered.as_ref().unwrap_or(&none);
    let with_hooks = rendered.objects.iter().chain(&rendered.hooks);
    let hidden = wanted.hidden(seen.history.as_ref(), with_hooks, &seen.live);
    let action = match history {
        None => Action::Create,
        Some(_) if adopts(seen, terms) => Action::Import,
        Some(_) => Action::Update,
    };
    let current = history.map(History::current);
    let mut change = Change::new(address.clone(), action);
    change.fields = fields(wanted, current, &preview.package.metadata, &hidden);
    change.notes.extend(history.and_then(|it| recovery(&it.latest)));
    let mut doubts = Vec::new();
    match &preview.rendered {
        Ok(rendered) => {
            change.notes.extend(object_notes(placement, seen, preview, rendered, &hidden));
            change.destroys = losses(placement, seen, &rendered.objects, Extent::Objects);
        }
        Err(_) if wanted.has_unknown_values() => {
            change.notes.push("its objects are known once its values are".to_owned());
        }
        Err(why) => {
            let why = hidden.scrub(why.clone());
            change.notes.push(format!("its objects are not known yet: {why}"));
            doubts.push(Refusal::new(&address, why, "Check its values against the chart."));
        }
    }
    for (crd, why) in &preview.crds {
        if let CrdChange::Rejected(why) = why {
            let reason = format!("the cluster rejects the chart's {}: {why}", crd.id.label(""));
            draft.refuse(&address, reason, "The chart's upgrade notes may say how to migrate it.");
        }
    }
    let taken = taken_over(draft, placement, seen, &rendered.objects, terms);
    if !taken.is_empty() {
        change.notes.push(format!("takes over {}", listed(&taken)));
    }

    let install = Install {
        wanted: wanted.clone(),
        package: preview.package.clone(),
        expected: History::premise(seen.history.as_ref()),
        losses: change.destroys.iter().map(|it| it.address.clone()).collect(),
        takes_ownership: !taken.is_empty(),
    };
    let ties = Ties::of(rendered.objects.iter().chain(&rendered.crds).chain(&rendered.hooks));
    let ties = ties.placed(placement);
    let op = Op { doubts, ..Op::new(&placement.cluster, Task::Install(install.into()), ties) };
    let verb = if history.is_none_or(History::needs_install) { "install" } else { "upgrade" };
    let change = draft.show(change);
    draft.step(change, title(verb, placement), [], op);
}

fn fields(
    wanted: &Wanted,
    current: Option<&Revision>,
    chart: &ChartMetadata,
    hidden: &Hidden,
) -> Vec<FieldChange> {
    let (name, version) =
        (current.map(|it| it.chart.as_str()), current.map(|it| it.version.as_str()));
    let mut fields = vec![
        FieldChange::new("chart", name, chart.name.as_str()),
        FieldChange::new("version", version, chart.version.as_str()),
    ];
    fields.retain(|it| it.before != it.after);
    if fields.is_empty() && current.is_some_and(|it| !wanted.has_chart_of(it)) {
        fields.push(match &wanted.chart {
            Chart::Local { digest, .. } => {
                FieldChange::new("chart", "as deployed", "as in its files").standing_for([digest])
            }
            Chart::Remote { reference, .. } => FieldChange::new("chart", name, reference.as_str()),
        });
    }
    let before = current.map(|it| leaves(VALUES, &it.values)).unwrap_or_default();
    let is_secret = |path: &str| {
        wanted.secrets.iter().any(|(it, _)| it == path)
            || current.is_some_and(|it| was_secret(it, path))
    };
    fields.extend(hidden.diff((&before, &leaves(VALUES, &wanted.values)), is_secret));
    fields
}

fn recovery(latest: &Revision) -> Option<String> {
    let Revision { number, status, .. } = latest;
    match status {
        Status::Deployed => None,
        _ if status.is_unfinished() => Some(format!(
            "revision {number} was left {}; it is marked as failed first",
            word(status)
        )),
        _ => Some(format!("revision {number} is {}", word(status))),
    }
}

fn brief(value: &Value) -> String {
    let text = match value {
        Value::Null => "(none)".to_owned(),
        Value::String(text) if !text.is_empty() && !text.contains('\n') => text.clone(),
        other => other.to_string(),
    };
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// These are notes, and not fields, since a chart may render a new certificate or password each
/// time. Its version and its values are what a later plan has to agree with.
fn object_notes(
    placement: &Placement,
    seen: &Observed,
    preview: &Preview,
    rendered: &Rendered,
    hidden: &Hidden,
) -> Vec<String> {
    let label = |id: &ObjectId| id.label(&placement.namespace);
    let before = seen.installed().map_or(&[][..], |it| &it.current().objects);
    let (mut made, mut changed, missing) = (Vec::new(), Vec::new(), seen.missing());
    for (crd, change) in &preview.crds {
        match change {
            CrdChange::Create => made.push(label(&crd.id)),
            _ => changed.push(format!("changes {}", label(&crd.id))),
        }
    }
    for Object { id, body } in &rendered.objects {
        let old = before.iter().find(|it| it.id == *id);
        let Some(old) = old.filter(|_| seen.live.contains_key(id) || id.is_transient()) else {
            made.push(label(id) + if missing.contains(&id) { " (which was deleted)" } else { "" });
            continue;
        };
        let fields = hidden.diff_object(id, &old.body, body);
        let show =
            |it: &FieldChange| format!("{} {} → {}", it.path, brief(&it.before), brief(&it.after));
        let more = fields.len().saturating_sub(MOST_FIELDS);
        let shown = fields.iter().take(MOST_FIELDS).map(show);
        let shown = listed(shown.chain((more > 0).then(|| format!("and {more} more"))));
        changed.extend((!fields.is_empty()).then(|| format!("changes {}: {shown}", label(id))));
    }
    let going = seen.going(placement, &rendered.objects);
    let event =
        if seen.installed().is_none_or(History::needs_install) { "-install" } else { "-upgrade" };
    let hooks = hooks_for(&rendered.hooks, event).map(|it| label(&it.id));
    let notes = [
        sentence("makes", made),
        sentence("deletes", going.iter().map(|(id, _)| label(id))),
        sentence("runs the hooks", hooks),
    ];
    changed.into_iter().chain(notes.into_iter().flatten()).collect()
}

fn hooks_for<'a>(
    hooks: impl IntoIterator<Item = &'a Object>,
    event: &'a str,
) -> impl Iterator<Item = &'a Object> {
    let events = |hook: &'a Object| annotation(&hook.body, "helm.sh/hook").unwrap_or_default();
    hooks.into_iter().filter(move |it| events(it).contains(event))
}

fn sentence(verb: &str, things: impl IntoIterator<Item = String>) -> Option<String> {
    Some(listed(things)).filter(|it| !it.is_empty()).map(|it| format!("{verb} {it}"))
}

/// What is lost if only `staying` stay.
fn losses(placement: &Placement, seen: &Observed, staying: &[Object], extent: Extent) -> Vec<Loss> {
    let owner = (&address(placement), placement.namespace.as_str());
    seen.going(placement, staying).into_iter().filter_map(|it| loss(owner, it, extent)).collect()
}

/// The objects that exist outside the release, and that it may take. It refuses the others.
fn taken_over(
    draft: &mut Draft<Op>,
    placement: &Placement,
    seen: &Observed,
    objects: &[Object],
    terms: Terms,
) -> Vec<String> {
    let (address, mut taken) = (address(placement), Vec::new());
    let known = seen.installed().map_or(&[][..], |it| &it.current().objects);
    for Object { id, .. } in objects.iter().filter(|new| known.iter().all(|it| it.id != new.id)) {
        let label = id.label(&placement.namespace);
        match seen.live.get(id).map(release_of) {
            Some(Some((namespace, name)))
                if (namespace, name) != (&placement.namespace, &placement.name) =>
            {
                let reason = format!("{label} belongs to the release {namespace}/{name}");
                draft.refuse(
                    &address,
                    reason,
                    "Remove that one first, or have this chart use other names.",
                );
            }
            Some(None) => taken.push(label),
            _ => {}
        }
    }
    if !taken.is_empty() && !terms.adopt {
        let reason = format!("the cluster has these already, in no release: {}", listed(&taken));
        draft.refuse(
            &address,
            reason,
            "Take them over with `apply --adopt`, or have the chart leave them out.",
        );
    }
    taken
}

/// Uninstalls a release. `why` is the first note.
pub fn remove(
    draft: &mut Draft<Op>,
    placement: &Placement,
    seen: &Observed,
    extent: Extent,
    why: Option<&str>,
) {
    let Some(history) = seen.installed() else { return };
    let (current, label) = (history.current(), |id: &ObjectId| id.label(&placement.namespace));
    let going = seen.going(placement, &[]);
    let mut change = Change::new(address(placement), Action::Delete);
    change.fields.push(FieldChange::new("version", current.version.as_str(), json!(null)));
    change.notes.extend(why.map(str::to_owned));
    change.notes.extend(sentence("deletes", going.iter().map(|(id, _)| label(id))));
    let hooks = hooks_for(history.latest.hooks.iter().map(|(it, _)| it), "-delete");
    change.notes.extend(sentence("runs the hooks", hooks.map(|it| label(&it.id))));
    if extent == Extent::Objects {
        change.notes.extend(sentence("leaves", seen.staying(&placement.namespace)));
    }
    change.destroys = losses(placement, seen, &[], extent);
    let uninstall = Uninstall {
        placement: placement.clone(),
        revision: history.latest.number,
        losses: change.destroys.iter().map(|it| it.address.clone()).collect(),
        extent,
    };
    let ties = Ties::of(history.objects().into_iter().chain(&current.crds));
    let ties = ties.placed(placement);
    let op = Op::new(&placement.cluster, Task::Uninstall(uninstall.into()), ties);
    let change = draft.show(change);
    draft.step(change, title("uninstall", placement), [], op);
}
