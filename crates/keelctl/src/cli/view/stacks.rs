//! The results of `keelctl stack`.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use console::{Style, Term};
use keelctl_aws::StackReason;
use keelctl_stack::{Cause, Detection, LiveStack, Phase, Secrecy, StackEvent};
use serde_json::json;

use super::Output;
use super::plan_text::value;
use super::table::{pairs, table};
use super::text::{safe, width, wrap};
use crate::StackStatus;

fn paragraph(text: &str, indent: usize) -> String {
    let room = if Term::stdout().is_term() { width(&Term::stdout()) - indent } else { usize::MAX };
    wrap(&safe(text), room).iter().map(|line| format!("{:indent$}{line}\n", "")).collect()
}

/// To the second.
fn moment(time: &str) -> String {
    time.get(..19).map_or(time.to_owned(), |start| format!("{start}Z"))
}

pub fn listing(output: &Output, region: &str, stacks: &[StackStatus]) {
    let row = |it: &StackStatus| {
        let changed = moment(it.changed_at.as_deref().unwrap_or_default());
        (
            vec![
                it.name.clone(),
                it.status.clone(),
                changed,
                it.managed_by.clone().unwrap_or_default(),
            ],
            Vec::new(),
        )
    };
    let text = if stacks.is_empty() {
        format!("There is no stack in {region}.\n")
    } else {
        table(&stacks.iter().map(row).collect::<Vec<_>>(), "")
    };
    // Which outputs are secret takes a read of each template, so a listing has none.
    let mut stacks = json!(stacks);
    for stack in stacks.as_array_mut().into_iter().flatten().filter_map(|it| it.as_object_mut()) {
        stack.shift_remove("outputs");
    }
    output.result(&text, json!({"stacks": stacks}));
}

pub fn outputs(output: &Output, outputs: &BTreeMap<String, String>, only_value: bool) {
    let text = match outputs.values().next().filter(|_| only_value) {
        // A script gets the value as it is, line breaks and all.
        Some(value) if !std::io::stdout().is_terminal() => format!("{value}\n"),
        Some(value) => format!("{}\n", safe(value)),
        None => pairs(outputs, ""),
    };
    output.result(&text, json!({"outputs": outputs}));
}

pub fn event(output: &Output, mut event: StackEvent, secrecy: &Secrecy) {
    secrecy.hide_in_event(&mut event);
    let style = match event.status.as_str() {
        _ if event.status.is_failed() => Style::new().red(),
        status if status.contains("ROLLBACK") => Style::new().yellow(),
        _ if event.status.is_in_progress() => Style::new().dim(),
        _ => Style::new().green(),
    };
    let time = event.time.to_string();
    let mut text = format!(
        "{}  {}  {}\n",
        moment(&time),
        style.apply_to(format!("{:<20}", safe(event.status.as_str()))),
        safe(&event.logical_id)
    );
    let reason = event.reason.as_ref().filter(|reason| !StackReason(reason).is_routine());
    text.extend(reason.map(|reason| paragraph(reason, 22)));
    let StackEvent { logical_id, physical_id, resource_type, status, reason, .. } = event;
    let event = json!({
        "time": time,
        "logicalId": logical_id,
        "physicalId": physical_id,
        "resourceType": resource_type,
        "status": status,
        "reason": reason,
    });
    output.result(&text, json!({"events": [event]}));
}

fn way_forward(stack: &LiveStack, causes: &[Cause]) -> Option<String> {
    let LiveStack { name, status, .. } = stack;
    let stuck = causes.last().map_or("LOGICAL_ID".to_owned(), Cause::name_for_skipping);
    Some(match status.phase() {
        Phase::Stable if status.is_deployed() && stack.has_left_behind() => {
            "What its cleanup could not delete is no longer the stack's. Delete it by hand."
                .to_owned()
        }
        Phase::Stable if status.is_deployed() => return None,
        Phase::Stable => "It is back as it was. Fix the cause and deploy again.".to_owned(),
        Phase::Busy => format!("`keelctl stack watch {name}` follows it."),
        Phase::Empty => {
            "It is an empty shell from a change set that was never executed. A deploy uses it."
                .to_owned()
        }
        Phase::NeverCreated => {
            "Fix the cause and deploy again: the stack is then deleted and made anew.".to_owned()
        }
        Phase::UpdateFailed => {
            format!("`keelctl stack recover {name}` rolls it back, and so does the next deploy.")
        }
        Phase::RollbackFailed => format!(
            "Fix the cause, then `keelctl stack recover {name}`. With `--skip {stuck}` it leaves that resource as it is."
        ),
        Phase::DeleteFailed => {
            let blocker = causes.first().map_or("LOGICAL_ID", Cause::outermost);
            format!(
                "Remove what blocks it, then `keelctl stack delete {name}`. With `--retain {blocker}` it keeps that resource."
            )
        }
        Phase::Deleted | Phase::Unknown => {
            "keelctl knows no safe way from here. Repair or delete it in CloudFormation.".to_owned()
        }
    })
}

pub fn explanation(output: &Output, stack: &LiveStack, causes: &[Cause]) {
    let mut text = format!(
        "{}\n",
        Style::new().bold().apply_to(safe(&format!("stack/{} is {}", stack.name, stack.status)))
    );
    if causes.is_empty() {
        text += &paragraph(
            stack.status_reason.as_deref().unwrap_or("No resource failed in its last operation."),
            2,
        );
    }
    for (index, cause) in causes.iter().enumerate() {
        text += &paragraph(
            &format!("{}{}", if index == 0 { "" } else { "then " }, cause.describe()),
            2,
        );
        text.extend(cause.hint().map(|hint| paragraph(hint, 4)));
    }
    let next = way_forward(stack, causes);
    text.extend(next.iter().map(|next| paragraph(next, 0)));
    output.result(&text, json!({"status": stack.status, "reason": stack.status_reason, "causes": causes, "next": next}));
}

pub fn drifts(output: &Output, stack: &str, detection: &Detection) {
    let Detection { drifts, failures } = detection;
    let mut text = String::new();
    for drift in drifts {
        let state = if drift.deleted { "was deleted" } else { "was changed" };
        text += &paragraph(
            &format!("stack/{stack}/{} ({}) {state}", drift.logical_id, drift.resource_type),
            0,
        );
        text.extend(drift.fields.iter().map(|it| {
            paragraph(&format!("{} is {}, not {}", it.path, value(&it.after), value(&it.before)), 2)
        }));
    }
    match (drifts.is_empty(), failures.is_empty()) {
        (true, true) => text += "No drift in what CloudFormation can check.\n",
        // With nothing found, the failures are the command's error.
        (true, false) => {}
        (false, _) => text.extend(failures.iter().map(|failure| paragraph(failure, 0))),
    }
    output.result(&text, json!({"drifts": drifts, "failures": failures}));
}
