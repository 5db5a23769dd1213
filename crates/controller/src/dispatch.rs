//! From what the watches see to the tasks that it concerns. Each object has one task.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use keelctl_stack::fields::Spec;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::api::{Key, StackObject};
use crate::reconcile::Reconciler;
use crate::shared::Shared;
use crate::source::{Source, SourceKey};
use crate::triggers::{self, Trigger};

pub(crate) struct Dispatcher {
    shared: Arc<Shared>,
    /// Unset while this replica does not act.
    tasks: Mutex<Option<Tasks>>,
}

#[derive(Default)]
struct Tasks {
    by_key: HashMap<Key, Task>,
    running: JoinSet<()>,
}

struct Task {
    /// The object as it was at its last edit.
    object: Arc<StackObject>,
    waker: Trigger,
}

impl Dispatcher {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, tasks: Mutex::default() }
    }

    fn tasks(&self) -> MutexGuard<'_, Option<Tasks>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn start(&self) {
        *self.tasks() = Some(Tasks::default());
        self.shared.objects.all().iter().for_each(|object| self.attend(&Key::of(&**object)));
    }

    /// Tells all tasks to stop. Dropping what this gives cuts them off.
    pub(crate) fn stop(&self) -> JoinSet<()> {
        self.tasks().take().unwrap_or_default().running
    }

    /// Starts, wakes or stops the task of `key`, as its object now calls for.
    fn attend(&self, key: &Key) {
        let mut tasks = self.tasks();
        let Some(Tasks { by_key, running }) = &mut *tasks else { return };
        while running.try_join_next().is_some() {}
        let Some(object) = self.shared.objects.cached(key) else {
            by_key.remove(key);
            return;
        };
        match by_key.get_mut(key).filter(|task| task.object.metadata.uid == object.metadata.uid) {
            Some(task) => {
                if task.object.requested() != object.requested() {
                    task.waker.edited();
                }
                task.object = object;
            }
            None => {
                let (waker, triggers) = triggers::channel();
                let span =
                    tracing::error_span!("object", namespace = key.namespace, name = key.name);
                let reconciler = Reconciler::new(self.shared.clone(), object.clone(), triggers);
                running.spawn(reconciler.run().instrument(span));
                by_key.insert(key.clone(), Task { object, waker });
            }
        }
    }

    fn nudge(&self, is_concerned: impl Fn(&Key, &Spec) -> bool) {
        for (key, Task { object, waker }) in self.tasks().iter().flat_map(|tasks| &tasks.by_key) {
            if !object.is_deleted()
                && object.spec.as_ref().is_ok_and(|spec| is_concerned(key, spec))
            {
                waker.nudge();
            }
        }
    }

    pub(crate) fn object_changed(
        &self,
        key: &Key,
        before: Option<&StackObject>,
        after: Option<&StackObject>,
    ) {
        self.attend(key);
        // Others go on only once it is ready, so nothing else about it is news to them.
        let Some(after) = after.filter(|after| after.is_ready()) else { return };
        let is_same = |before: &StackObject| {
            let (old, new) = (&before.status, &after.status);
            before.is_ready()
                && old.last_applied_revision == new.last_applied_revision
                && old.outputs == new.outputs
        };
        if before.is_some_and(is_same) {
            return;
        }
        self.nudge(|other, spec| {
            let mut needed = spec.depends_on.iter().flatten();
            let mut read = spec.references().filter_map(|(_, from)| from.stack_output.as_ref());
            needed.any(|it| {
                it.name == key.name && other.beside(it.namespace.as_ref(), &it.name) == *key
            }) || read.any(|output| output.stack_name == after.stack_name())
        });
    }

    pub(crate) fn source_changed(
        &self,
        source: &SourceKey,
        before: Option<&Source>,
        after: Option<&Source>,
    ) {
        let artifact = after.and_then(Source::artifact);
        if before.map(Source::artifact) != after.map(Source::artifact) {
            self.shared.artifacts.forget(source, artifact);
            self.nudge(|key, spec| {
                spec.source_ref.as_ref().is_some_and(|it| SourceKey::of(key, it) == *source)
            });
        }
    }
}
