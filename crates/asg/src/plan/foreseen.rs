//! What a group will do once a stack of the same run has edited its launch template.

use keelctl_plan::{Action, Change, Draft, Plan, PlanError};

use crate::observe::Observed;
use crate::op::Op;
use crate::{Group, plan};

/// Shows the plan for the template's next version, with its losses, and leaves it to a later round.
pub fn with_next_version(
    group: &Group,
    region: &str,
    mut seen: Observed,
    adopt: bool,
) -> Result<Plan<Op>, PlanError> {
    if let Some(found) = &mut seen.template
        && let Ok(version) = found.template.version.parse::<u64>()
    {
        found.template.version = (version + 1).to_string();
    }
    let mut draft = Draft::new(group.target(region));
    let why = "is changed once the stack that edits its launch template is deployed";
    draft.show(Change::new(group.address(), Action::Wait).note(why));
    for section in plan::converge(group, region, &seen, adopt)?.sections {
        for change in section.changes {
            draft.announce(change);
        }
        for notice in section.notices {
            draft.notice(&notice.address, notice.message);
        }
        draft.add_refusals(section.refusals);
    }
    Ok(draft.finish())
}
