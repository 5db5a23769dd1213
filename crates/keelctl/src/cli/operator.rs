//! The user at the terminal, as the one who oversees a run.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use keelctl_plan::{Address, Consent, Failure, Loss, Progress, Stop};

use super::permissions::Permissions;
use super::stop::Stopper;
use super::upgrade_consent::UpgradeConsent;
use super::view::{Intent, Output};
use crate::{Error, Operator, Plan};

pub struct Terminal<'a> {
    output: &'a Output,
    intent: Intent,
    stopper: Stopper,
    yes: bool,
    allows_unverified: bool,
    /// Whether the last review asked a question.
    has_asked: bool,
    /// From the flags, and from what the user has typed so far.
    consent: Consent,
    upgrade: UpgradeConsent,
    spinner: Option<ProgressBar>,
    timeout: Option<Duration>,
    /// Set for one of several environments that run at once.
    environment: Option<String>,
    /// Held while a plan is shown or asked about, so that environments take turns.
    screen: Arc<tokio::sync::Mutex<()>>,
    /// The notices that have been shown.
    told: HashSet<(Address, String)>,
}

impl<'a> Terminal<'a> {
    /// With no `permissions`, it is for a command that only plans.
    pub fn new(
        output: &'a Output,
        intent: Intent,
        permissions: Option<&Permissions>,
    ) -> Result<Self, Error> {
        let timeout: Option<Duration> = permissions.map(|it| it.timeout);
        Ok(Self {
            output,
            intent,
            stopper: Stopper::new(timeout)?,
            yes: permissions.is_some_and(|it| it.yes),
            allows_unverified: permissions.is_some_and(|it| it.allow_unverified),
            has_asked: false,
            consent: Consent::to(permissions.iter().flat_map(|it| &it.allow_destroy)),
            upgrade: UpgradeConsent::default(),
            spinner: None,
            timeout,
            environment: None,
            screen: Arc::default(),
            told: HashSet::new(),
        })
    }

    /// The same user, overseeing one of several environments, with all that has been agreed so far.
    pub fn for_environment(&self, name: &str) -> Result<Self, Error> {
        Ok(Self {
            stopper: Stopper::new(self.timeout)?,
            consent: self.consent.clone(),
            upgrade: self.upgrade.clone(),
            spinner: None,
            environment: Some(name.to_owned()),
            screen: self.screen.clone(),
            told: self.told.clone(),
            ..*self
        })
    }

    /// The notices of `plan` that no earlier plan had.
    fn new_notices(&mut self, plan: &Plan) -> Vec<(Address, String)> {
        let notices = plan.sections().iter().flat_map(|section| &section.notices);
        let notices = notices.map(|it| (it.address.clone(), it.message.clone()));
        notices.filter(|it| self.told.insert(it.clone())).collect()
    }

    /// Shows a plan, and fails if it is refused.
    pub fn show(&self, plan: &Plan) -> Result<(), Error> {
        self.output.plan(plan, self.intent, &self.consent);
        Ok(plan.check_refusals()?)
    }

    async fn confirm(&mut self, plan: &Plan) -> Result<(), Error> {
        let not_confirmed = || Failure::refused("not confirmed, so none of the plan is applied");
        if self.yes || !std::io::stdin().is_terminal() {
            plan.check_losses(&self.consent)?;
            let no_terminal = not_confirmed()
                .hint("There is no terminal to ask on. Review the plan, then pass --yes.");
            return if self.yes { Ok(()) } else { Err(no_terminal.into()) };
        }
        self.output.repeat_plan_if_unseen(plan, self.intent, &self.consent);
        for Loss { address, kind, fate, .. } in plan.unasked_losses(&self.consent) {
            if self
                .ask(&format!(
                    "{address} ({kind}) {}.\nType its address to allow that: ",
                    fate.phrase()
                ))
                .await?
                != address.as_str()
            {
                return Err(not_confirmed().into());
            }
            self.consent.add(address);
        }
        if self.upgrade.covers(plan.sections()) {
            return Ok(());
        }
        let (question, accepted): (_, &[&str]) = match self.intent {
            Intent::Apply => ("Apply this plan? [y/N] ", &["y", "yes"]),
            Intent::Destroy => {
                ("This cannot be undone. Type yes to delete all of the above: ", &["yes"])
            }
        };
        let answer = self.ask(question).await?.to_lowercase();
        if accepted.contains(&answer.as_str()) { Ok(()) } else { Err(not_confirmed().into()) }
    }

    async fn ask(&mut self, question: &str) -> Result<String, Error> {
        self.output.prompt(question);
        self.has_asked = true;
        let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
        let answer = self.stopper.awaiting_user(read).await?;
        // End of input, or input that cannot be read, is a no.
        Ok(answer.ok().flatten().and_then(Result::ok).unwrap_or_default().trim().to_owned())
    }
}

impl Operator for Terminal<'_> {
    async fn review(&mut self, plan: &Plan) -> Result<Consent, Error> {
        let _turn = self.screen.clone().lock_owned().await;
        self.has_asked = false;
        self.new_notices(plan);
        self.show(plan)?;
        if plan.has_changes() {
            self.confirm(plan).await?;
            self.upgrade.add(plan.sections());
        }
        Ok(self.consent.clone())
    }

    async fn review_again(&mut self, plan: &Plan) -> Result<Consent, Error> {
        // The same loss may have come to need a suffix.
        if !plan.unasked_losses(&self.consent).is_empty() {
            return self.review(plan).await;
        }
        self.has_asked = false;
        for (address, message) in self.new_notices(plan) {
            self.output.warn(&format!("{address}: {message}"));
        }
        Ok(self.consent.clone())
    }

    fn has_paused(&self) -> bool {
        self.has_asked
    }

    fn allows_unverified(&self) -> bool {
        self.allows_unverified
    }

    fn progress(&mut self) -> Arc<dyn Progress> {
        self.output.progress(self.environment.as_deref())
    }

    async fn stopped(&mut self) -> Stop {
        self.stopper.stopped().await
    }

    fn planning(&mut self, is_planning: bool) {
        self.spinner = (is_planning && self.environment.is_none())
            .then(|| self.output.spinner("looking at the cloud"));
    }
}
