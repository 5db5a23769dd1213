//! Looking at any stack, ours or not.

use keelctl_aws::Found;
use keelctl_manifest::FieldPath;
use keelctl_manifest::template::Template;
use keelctl_plan::Failure;

use crate::cause::is_real_failure;
use crate::events::{self, Since};
use crate::stack_pace::StackPace;
use crate::stuck::own_failure;
use crate::{Cause, LiveStack, Phase, Secrecy, StackEvent, Stacks, TakenSecrets};

pub(crate) fn no_such_stack(name: &str, region: &str) -> Failure {
    Failure::new(format!("there is no stack {name} in {region}"))
        .hint("`keelctl stack list` shows a region's stacks.")
}

impl Stacks {
    /// The stack of this name. Its absence is an error.
    pub async fn require(&self, name: &str) -> Result<LiveStack, Failure> {
        self.describe_with_owner(name).await?.ok_or_else(|| no_such_stack(name, self.aws.region()))
    }

    /// The events of the running or last operation, or else the newest `limit`. Oldest first.
    pub async fn events(
        &self,
        stack: &LiveStack,
        limit: Option<usize>,
    ) -> Result<Vec<StackEvent>, Failure> {
        Ok(match limit {
            Some(limit) => {
                events::read_while(&self.aws, &stack.id, |_, newer| newer < limit).await?
            }
            None => events::read(&self.aws, &stack.id, &Since::OperationStart).await?,
        })
    }

    /// Passes on the events of the running or last operation until the stack is at rest, and gives
    /// the stack as it is then. `None` if it is deleted.
    pub async fn watch(
        &self,
        stack: &LiveStack,
        mut on_event: impl FnMut(StackEvent),
    ) -> Result<Option<LiveStack>, Failure> {
        if stack.status.phase() != Phase::Busy {
            self.events(stack, None).await?.into_iter().for_each(on_event);
            return Ok(Some(stack.clone()));
        }
        let mut news =
            self.watcher.follow(&stack.id, Since::OperationStart, None, StackPace::default());
        while let Some(events) = news.recv().await.transpose().found()?.flatten() {
            events.iter().cloned().for_each(&mut on_event);
            if events.is_empty() || events.iter().any(StackEvent::ends_operation) {
                let live = self.describe(&stack.id).await?;
                if live.as_ref().is_none_or(|live| live.status.phase() != Phase::Busy) {
                    return Ok(live);
                }
            }
        }
        Ok(self.describe(&stack.id).await?)
    }

    /// The resources that failed in the running or last operation, first to last, or with none the
    /// stack's own reason. A reason that may quote a secret is hidden.
    pub async fn explain(&self, stack: &LiveStack) -> Result<Vec<Cause>, Failure> {
        self.explain_with(stack, &TakenSecrets::default().secrecy(self, stack).await?).await
    }

    /// The same, hiding only what `secrecy` says.
    pub async fn explain_with(
        &self,
        stack: &LiveStack,
        secrecy: &Secrecy,
    ) -> Result<Vec<Cause>, Failure> {
        let events = self.events(stack, None).await?;
        let Some(began) = events.first() else { return Ok(Vec::new()) };
        let mut causes = Vec::new();
        for event in events.iter().filter(|event| is_real_failure(event)) {
            causes.push(Cause::behind(&self.aws, event, began).await);
        }
        causes.iter_mut().for_each(|cause| cause.hide(secrecy));
        if causes.is_empty() && !stack.status.is_deployed() {
            let mut own = own_failure(&events).cloned();
            own.iter_mut().for_each(|event| secrecy.hide_in_event(event));
            return Ok(Vec::from_iter(own.map(|event| Cause::of(stack.name.clone(), event))));
        }
        // Once an update is rolled back, the stack no longer has the template that failed.
        if !causes.is_empty() && !stack.status.as_str().starts_with("UPDATE_ROLLBACK") {
            let text = self.template(&stack.id).await.unwrap_or_default();
            let Ok(template) = Template::parse_as_aws(&stack.name, &text) else {
                return Ok(causes);
            };
            for cause in causes
                .iter_mut()
                .filter(|cause| template.value()["Resources"].get(cause.outermost()).is_some())
            {
                let line =
                    template.locate(&FieldPath::dotted("Resources").key(cause.outermost())).line();
                cause.place = Some(format!("line {line} of the deployed template"));
            }
        }
        Ok(causes)
    }
}
