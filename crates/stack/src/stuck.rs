//! What a stack's own events say of a failure that no single resource explains.

use keelctl_aws::{Aws, AwsError, StackReason};

use crate::events::{self, DEEPEST_NESTING, NESTED_STACK, Since, StackEvent};

/// The event in which the stack says why it gave its operation up. Its status keeps no reason once
/// the rollback has ended.
pub(crate) fn own_failure<'a>(
    events: impl IntoIterator<Item = &'a StackEvent>,
) -> Option<&'a StackEvent> {
    let tells = |it: &&StackEvent| {
        it.is_about_stack && it.reason.as_ref().is_some_and(|it| !StackReason(it).is_progress())
    };
    let is_going_on = |it: &&StackEvent| {
        matches!(it.status.as_str(), "CREATE_IN_PROGRESS" | "UPDATE_IN_PROGRESS")
    };
    events.into_iter().filter(tells).min_by_key(is_going_on)
}

/// The resources on which a stack's last rollback failed, as ContinueUpdateRollback wants them. One
/// that failed in the update itself cannot be skipped.
pub(crate) async fn stuck_in_rollback(aws: &Aws, stack_id: &str) -> Result<Vec<String>, AwsError> {
    let (mut names, mut open) = (Vec::new(), vec![(stack_id.to_owned(), None, 0)]);
    while let Some((id, name_in_parent, depth)) = open.pop() {
        let events = events::read(aws, &id, &Since::OperationStart).await?;
        let is_start = |it: &&StackEvent| {
            it.is_about_stack && it.status.as_str() == "UPDATE_ROLLBACK_IN_PROGRESS"
        };
        let has_rolled_back = events.iter().any(|it| is_start(&it));
        let rollback = events.iter().rev().take_while(|it| has_rolled_back && !is_start(it));
        let failed: Vec<_> = rollback
            .filter(|it| !it.is_about_stack && it.status.as_str() == "UPDATE_FAILED")
            .collect();
        let own_name = id.split('/').nth(1).filter(|_| depth > 0);
        names.extend(name_in_parent.filter(|_| failed.is_empty()));
        for event in failed {
            let name = own_name
                .map_or(event.logical_id.clone(), |it| format!("{it}.{}", event.logical_id));
            match &event.physical_id {
                Some(child) if event.resource_type == NESTED_STACK && depth < DEEPEST_NESTING => {
                    open.push((child.clone(), Some(name), depth + 1));
                }
                _ => names.push(name),
            }
        }
    }
    names.sort();
    names.dedup();
    Ok(names)
}
