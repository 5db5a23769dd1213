//! Asking the user before anything is written.

use std::io::IsTerminal;

use keelctl_plan::{Consent, Failure, Loss, count};

use crate::cli::Permissions;
use crate::engines::{Goal, Plan};
use crate::error::Error;
use crate::stop::Stopper;
use crate::view::{Output, shell_word};

/// Returns only if the user allows all of `plan`. What they allow by typing is added to `consent`.
pub async fn confirm(
    output: &Output,
    stopper: &mut Stopper,
    (plan, goal): (&Plan, Goal),
    permissions: &Permissions,
    consent: &mut Consent,
) -> Result<(), Error> {
    let can_ask = !permissions.yes && std::io::stdin().is_terminal();
    let losses = plan.unasked_losses(consent);
    if !losses.is_empty() && !can_ask {
        return Err(not_allowed(&losses).into());
    }
    if permissions.yes {
        return Ok(());
    }
    let not_confirmed = || Failure::refused("not confirmed; nothing more was changed");
    if !can_ask {
        return Err(not_confirmed()
            .hint("There is no terminal to ask on. Review the plan, then pass --yes.")
            .into());
    }
    for Loss { address, kind, fate, .. } in losses {
        let question =
            format!("{address} ({kind}) {}.\nType its address to allow that: ", fate.phrase());
        if ask(output, stopper, &question).await? != address.as_str() {
            return Err(not_confirmed().into());
        }
        consent.add(address);
    }
    let (question, accepted): (_, &[&str]) = match goal {
        Goal::Converge(_) => ("Apply this plan? [y/N] ", &["y", "yes"]),
        Goal::Destroy => ("This cannot be undone. Type yes to delete all of the above: ", &["yes"]),
    };
    let answer = ask(output, stopper, question).await?.to_lowercase();
    if accepted.contains(&answer.as_str()) { Ok(()) } else { Err(not_confirmed().into()) }
}

fn not_allowed(losses: &[&Loss]) -> Failure {
    let mut message = format!(
        "{} not asked for by name; nothing more was changed",
        count(losses.len(), "destructive change")
    );
    let mut hint = "If that is what you want, add:".to_owned();
    for Loss { address, kind, fate, .. } in losses {
        message += &format!("\n{address} ({kind}) {}", fate.phrase());
        hint += &format!("\n--allow-destroy {}", shell_word(address.as_str()));
    }
    Failure::refused(message).hint(hint)
}

async fn ask(output: &Output, stopper: &mut Stopper, question: &str) -> Result<String, Error> {
    output.prompt(question);
    let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
    let answer = stopper.awaiting_user(read).await?;
    // End of input, or input that cannot be read, is a no.
    Ok(answer.ok().flatten().and_then(Result::ok).unwrap_or_default().trim().to_owned())
}
