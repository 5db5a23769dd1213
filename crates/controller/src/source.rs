//! Flux's sources, of which only the artifact matters here.

use std::borrow::Cow;
use std::fmt;

use keelctl_stack::fields::{SourceKind, SourceRef};
use kube::Resource;
use kube::core::{DynamicResourceScope, ObjectMeta};
use serde::Deserialize;

use crate::api::Key;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Source {
    metadata: ObjectMeta,
    #[serde(default)]
    status: SourceStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct SourceStatus {
    artifact: Option<Artifact>,
}

/// A gzipped tar of one revision, which Flux's source controller serves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Artifact {
    pub(crate) url: String,
    pub(crate) revision: String,
    /// `ALGORITHM:HEX`.
    pub(crate) digest: String,
}

impl Source {
    pub(crate) fn artifact(&self) -> Option<&Artifact> {
        self.status.artifact.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceKey {
    pub(crate) kind: SourceKind,
    pub(crate) key: Key,
}

impl SourceKey {
    /// The source that `object` means by `reference`.
    pub(crate) fn of(object: &Key, reference: &SourceRef) -> Self {
        Self {
            kind: reference.kind,
            key: object.beside(reference.namespace.as_ref(), &reference.name),
        }
    }
}

impl fmt::Display for SourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

impl Resource for Source {
    type DynamicType = SourceKind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &SourceKind) -> Cow<'_, str> {
        kind.to_string().into()
    }

    fn group(_: &SourceKind) -> Cow<'_, str> {
        "source.toolkit.fluxcd.io".into()
    }

    fn version(_: &SourceKind) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(kind: &SourceKind) -> Cow<'_, str> {
        Cow::Borrowed(match kind {
            SourceKind::GitRepository => "gitrepositories",
            SourceKind::Bucket => "buckets",
            SourceKind::OciRepository => "ocirepositories",
        })
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
