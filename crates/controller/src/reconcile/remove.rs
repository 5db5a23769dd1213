//! A pass over an object that is being deleted. It needs no source.

use keelctl_kind::Previews;
use keelctl_session::{Goal, Manifests, Run, Unattended};
use keelctl_stack::fields::{Holder, Spec};
use keelctl_stack::{Deployment, LiveResource, LiveStack, NamedStack, Phase, StackVerb, Stacks};

use super::converge::is_about_another;
use super::error::{EarlyExit, ReconcileError, Retry};
use super::{Next, Reconciler};
use crate::api::{Key, Reason};
use crate::events::Severity;
use crate::policy::Destination;
use crate::shared::Queue;

fn has(resources: &[LiveResource], id: &str) -> bool {
    resources.iter().any(|it| it.logical_id == id && it.exists())
}

impl Reconciler {
    pub(super) async fn remove(&mut self) -> Result<Next, EarlyExit> {
        self.take_worker(Queue::Changed).await?;
        // What is destroyed is never decided on the watch's copy, which may be behind.
        let fresh = self.shared.kubernetes.reread(&self.object).await?;
        let Some(object) = fresh.filter(|object| object.has_finalizer()) else {
            return Ok(Next::Never);
        };
        let name = object.stack_name();
        let spec = object.spec.as_ref().ok();
        let message = match spec.filter(|spec| spec.destroy_stack_on_deletion == Some(true)) {
            None => format!("stack {name} is kept, as destroyStackOnDeletion is not set"),
            Some(_) if object.is_suspended() => {
                format!("stack {name} is kept, as the object is suspended")
            }
            Some(spec) => match Box::pin(self.destroy(name, spec)).await? {
                Some(message) => message,
                None => return Ok(Next::Now),
            },
        };
        self.shared.kubernetes.set_finalizer(&object, false).await?;
        self.tell(Severity::Info, "Finalized", &message);
        // There is nowhere left to write it.
        self.written = self.status.clone();
        Ok(Next::Never)
    }

    /// Takes one step towards the stack's deletion. With none left, it gives what became of the stack.
    async fn destroy(&mut self, name: &str, spec: &Spec) -> Result<Option<String>, EarlyExit> {
        let status = &self.status;
        let has_deployed =
            status.last_attempted_change_set.is_some() || status.last_applied_revision.is_some();
        let never_deployed = || Some(format!("stack {name} was never deployed"));
        let destination = match self.destination(spec) {
            Err(_) if !has_deployed => return Ok(never_deployed()),
            destination => destination?,
        };
        let api = self.shared.stacks(&destination).await;
        let Some(live) = api.describe_with_owner(name).await? else {
            return Ok(Some(format!("stack {name} is gone")));
        };
        if live.status.phase() == Phase::Empty {
            // It has no tags, and another object may be about to fill it.
            let prepared = self.status.last_attempted_change_set.clone();
            api.discard(&Deployment { name: name.to_owned(), prepared, ..Deployment::default() })
                .await?;
            api.remove_if_empty(name).await;
            return Ok(never_deployed());
        }
        if !self.owns(&live) {
            return Ok(Some(format!("stack {name} is kept, as it is not this object's")));
        }

        if let Some(user) = self.user_of(name, &destination) {
            let message = format!("stack {name} is deleted once {user} no longer uses it");
            return Err(
                ReconcileError::new(Reason::DependencyNotReady, Retry::WhenReady, message).into()
            );
        }

        if let Some((id, taker)) = self.untaken(&api, &live, &destination).await? {
            let message = format!(
                "stack {name} is deleted once stack {taker} has taken {id}, or that entry of `moved` is gone"
            );
            return Err(
                ReconcileError::new(Reason::DependencyNotReady, Retry::Soon, message).into()
            );
        }

        self.learn_secrets(spec).await;
        let (mut session, following) = (self.shared.session(&destination), self.following());
        session.regions = session.regions.following(following.clone());
        session.settings.cloudformation_role =
            spec.role_arn.clone().or(session.settings.cloudformation_role);
        let verb = match live.status.phase() {
            // Waiting is a step of its own, so that the object can still change its mind.
            Phase::Busy => StackVerb::Wait,
            _ => StackVerb::Delete { retain: Vec::new() },
        };
        let (nothing, stack) =
            (Manifests::default(), NamedStack { name: name.to_owned(), verb, adopt: false });
        let mut run = Run::new(&session, &nothing, Goal::Named(stack)).await?;
        let plan = Box::pin(run.plan(Previews::None, &mut Unattended::default())).await?;
        if is_about_another(&plan, Some(&live)) {
            return Ok(None);
        }
        let consent = self.review(&plan, None)?;
        self.triggers.check_unedited()?;
        Box::pin(self.operate((&api, &following), &mut run, plan, consent)).await?;
        Ok(None)
    }

    /// A resource of `live` that another object's `moved` has yet to take, and that object's stack.
    async fn untaken(
        &mut self,
        api: &Stacks,
        live: &LiveStack,
        destination: &Destination,
    ) -> Result<Option<(String, String)>, EarlyExit> {
        let (prefix, mut promised) = (format!("stack/{}/", live.name), Vec::new());
        for other in self.shared.objects.all() {
            let (key, Ok(theirs)) = (Key::of(&*other), &other.spec) else { continue };
            let place = self.shared.settings.policy.destination(&key.namespace, theirs);
            let is_beside =
                key.namespace == self.key.namespace && place.as_ref() == Ok(destination);
            for it in theirs.moved.iter().flatten().filter(|_| is_beside && !other.is_deleted()) {
                if let Some(from) = it.from.strip_prefix(prefix.as_str()) {
                    promised.push((from.to_owned(), other.stack_name().to_owned(), it.to.clone()));
                }
            }
        }
        if promised.is_empty() {
            return Ok(None);
        }
        let own = api.resources(&live.id).await?;
        for (from, taker, to) in promised {
            if !has(&own, &from) {
                continue;
            }
            let found = api.describe(&taker).await?;
            let theirs = match found.filter(|it| it.status.phase() != Phase::Empty) {
                Some(stack) => api.resources(&stack.id).await?,
                None => Vec::new(),
            };
            if !has(&theirs, &to) {
                return Ok(Some((from, taker)));
            }
        }
        Ok(None)
    }

    /// A deployed object that takes the stack's outputs, or that depends on it and is going too.
    /// CloudFormation itself guards only exports.
    fn user_of(&self, name: &str, destination: &Destination) -> Option<Key> {
        let policy = &self.shared.settings.policy;
        self.shared.objects.all().into_iter().find_map(|other| {
            let (key, spec) = (Key::of(&*other), other.spec.as_ref().ok()?);
            let theirs = policy.destination(&key.namespace, spec).ok()?;
            let mut outputs = spec.references().filter_map(|(_, from)| from.stack_output.as_ref());
            let reads = outputs.any(|it| {
                let region = it.region.clone().unwrap_or_else(|| theirs.region.clone());
                it.stack_name == name && Destination { region, ..theirs.clone() } == *destination
            });
            let mut needed = spec.depends_on.iter().flatten();
            let goes_first = other.is_deleted()
                && other.has_finalizer()
                && needed.any(|it| key.beside(it.namespace.as_ref(), &it.name) == self.key);
            let may_hold = key != self.key
                && other.status.last_applied_revision.is_some()
                && (key.namespace == self.key.namespace || !policy.keeps_to_namespaces);
            (may_hold && (reads || goes_first)).then_some(key)
        })
    }

    /// With no template to say which parameters are NoEcho, a deletion goes by
    /// their coming from a Secret. One that is gone must not hold up the deletion.
    async fn learn_secrets(&mut self, spec: &Spec) {
        let keys: Vec<_> =
            spec.references().filter_map(|(_, from)| from.secret_key_ref.clone()).collect();
        let mut values = Vec::new();
        for key in &keys {
            values.extend(self.key_value(Holder::Secret, key).await.map(|(value, _)| value));
        }
        self.secrets = self.secrets.with(values);
    }
}
