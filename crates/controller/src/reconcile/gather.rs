//! What must be there before a stack is planned: its source, its dependencies and its template.

use std::sync::Arc;

use keelctl_stack::Files;
use keelctl_stack::fields::Spec;

use super::Reconciler;
use super::error::{EarlyExit, ReconcileError, Retry};
use crate::api::Reason;
use crate::artifact::Archive;
use crate::kubernetes::explain;
use crate::source::{Artifact, SourceKey};

/// One revision of a source.
pub(super) struct Checkout {
    source: SourceKey,
    pub(super) revision: String,
    pub(super) archive: Arc<Archive>,
}

fn artifact_failed(retry: Retry, message: String) -> ReconcileError {
    ReconcileError::new(Reason::ArtifactFailed, retry, message)
}

impl Checkout {
    pub(super) fn template(&self, spec: &Spec) -> Result<String, ReconcileError> {
        let (Self { source, revision, archive }, path) = (self, spec.template_path());
        archive.text(path).map_err(|why| {
            let message = format!("template {} {why} ({source} at {revision})", path.display());
            artifact_failed(Retry::Stalled, message)
        })
    }
}

impl Reconciler {
    pub(super) async fn gather(&mut self, spec: &Spec) -> Result<Checkout, EarlyExit> {
        let (source, artifact) = self.artifact(spec).await?;
        let revision = artifact.revision.clone();
        let fetched = async {
            self.check_dependencies(spec, &source, &revision).await?;
            self.shared.artifacts.get(&source, &artifact).await.map_err(|why| {
                let message = format!("cannot use the artifact of {source} at {revision}: {why}");
                artifact_failed(Retry::Soon, message)
            })
        };
        let archive = self.triggers.clone().unless_woken(fetched).await?;
        self.status.last_attempted_revision = Some(revision.clone());
        Ok(Checkout { source, revision, archive: archive? })
    }

    async fn artifact(&self, spec: &Spec) -> Result<(SourceKey, Artifact), ReconcileError> {
        let missing =
            || ReconcileError::new(Reason::InvalidSpec, Retry::Stalled, "there is no sourceRef");
        let source = SourceKey::of(&self.key, spec.source_ref.as_ref().ok_or_else(missing)?);
        let is_foreign = source.key.namespace != self.key.namespace;
        if is_foreign && self.shared.settings.policy.keeps_to_namespaces {
            let message = format!("{source} is in another namespace (--no-cross-namespace-refs)");
            return Err(artifact_failed(Retry::Stalled, message));
        }
        let found = self.shared.sources(source.kind).get(&source.key).await.map_err(|error| {
            artifact_failed(Retry::Soon, format!("cannot read {source}: {}", explain(&error)))
        })?;
        let awaited = |why| artifact_failed(Retry::WhenReady, format!("{source} {why}"));
        let found = found.ok_or_else(|| awaited("does not exist"))?;
        let artifact = found.artifact().ok_or_else(|| awaited("has no artifact yet"))?.clone();
        Ok((source, artifact))
    }

    async fn check_dependencies(
        &self,
        spec: &Spec,
        source: &SourceKey,
        revision: &str,
    ) -> Result<(), ReconcileError> {
        for reference in spec.depends_on.iter().flatten() {
            let key = self.key.beside(reference.namespace.as_ref(), &reference.name);
            let why = match self.shared.objects.get(&key).await {
                Err(error) => format!("cannot be read: {}", explain(&error)),
                Ok(None) => "does not exist".to_owned(),
                Ok(Some(other)) if !other.is_ready() => "is not ready".to_owned(),
                Ok(Some(other)) => {
                    let theirs = other.spec.as_ref().ok().and_then(|it| it.source_ref.as_ref());
                    // One commit may change both, and the other's Ready is then that of the last.
                    let is_behind = theirs.is_some_and(|it| SourceKey::of(&key, it) == *source)
                        && other.status.last_applied_revision.as_deref() != Some(revision);
                    if !is_behind {
                        continue;
                    }
                    "is not ready".to_owned()
                }
            };
            let message = format!("dependency {key} {why}");
            return Err(ReconcileError::new(Reason::DependencyNotReady, Retry::WhenReady, message));
        }
        Ok(())
    }
}
