//! The parameters that come from Secrets, ConfigMaps and other stacks.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keelctl_plan::digest;
use keelctl_stack::fields::{Holder, KeyRef, Origin, Spec, StackOutput};
use keelctl_stack::{DeployPath, Object};
use kube::Api;

use super::Reconciler;
use super::error::{ReconcileError, Retry};
use crate::api::Reason;
use crate::kubernetes::explain;
use crate::policy::Destination;

/// It has no `Debug`: it holds secrets.
#[derive(Default)]
pub(super) struct Values {
    pub(super) by_parameter: BTreeMap<String, String>,
    versions: Vec<String>,
}

impl Values {
    /// It changes whenever a value may have. CloudFormation cannot tell that of a NoEcho parameter,
    /// and a hash of the values would let guesses be tested.
    pub(super) fn version(&self) -> Option<String> {
        (!self.versions.is_empty()).then(|| format!("v1:{}", digest(&self.versions, 16)))
    }
}

impl Reconciler {
    pub(super) async fn values(
        &mut self,
        spec: &Spec,
        destination: &Destination,
    ) -> Result<Values, ReconcileError> {
        let mut values = Values::default();
        for (parameter, from) in spec.references() {
            let found = match from.origin() {
                Some(Origin::Stack(output)) => self.output(output, destination).await,
                Some(Origin::Cluster(holder, key)) => self.key_value(holder, key).await,
                // The engine reports it.
                None => continue,
            };
            let (value, version) = found.map_err(|error| ReconcileError {
                message: format!("parameter {parameter}: {}", error.message),
                ..error
            })?;
            values.by_parameter.insert(parameter.clone(), value);
            values.versions.push(version);
        }
        Ok(values)
    }

    /// Always of the object's own namespace.
    pub(super) async fn key_value(
        &self,
        holder: Holder,
        KeyRef { name, key }: &KeyRef,
    ) -> Result<(String, String), ReconcileError> {
        let (kubernetes, namespace) = (&self.shared.kubernetes, &self.key.namespace);
        let client = kubernetes.client.clone();
        let found = match holder {
            Holder::Secret => {
                let api = Api::<Secret>::namespaced(client, namespace);
                let value = |it: Secret| {
                    (it.data.and_then(|mut all| Some(all.remove(key)?.0)), it.metadata)
                };
                kubernetes.call(api.get(name)).await.map(value)
            }
            Holder::ConfigMap => {
                let api = Api::<ConfigMap>::namespaced(client, namespace);
                let value = |it: ConfigMap| {
                    (it.data.and_then(|mut all| Some(all.remove(key)?.into())), it.metadata)
                };
                kubernetes.call(api.get(name)).await.map(value)
            }
        };
        let failed = |why: String| {
            ReconcileError::new(
                Reason::ParameterFailed,
                Retry::Soon,
                format!("{holder} {name} {why}"),
            )
        };
        let (value, metadata) =
            found.map_err(|error| failed(format!("cannot be read: {}", explain(&error))))?;
        let value = String::from_utf8(value.ok_or_else(|| failed(format!("has no key {key}")))?)
            .map_err(|_| failed(format!("has no text under {key}")))?;
        let version = [metadata.uid, metadata.resource_version].map(Option::unwrap_or_default);
        Ok((value, version.join(" ")))
    }

    async fn output(
        &mut self,
        from: &StackOutput,
        destination: &Destination,
    ) -> Result<(String, String), ReconcileError> {
        let StackOutput { stack_name, output_key, region } = from;
        let destination = Destination {
            region: region.as_ref().unwrap_or(&destination.region).clone(),
            ..destination.clone()
        };
        let awaited = |why: String| {
            let message = format!("stack {stack_name} {why}");
            ReconcileError::new(Reason::DependencyNotReady, Retry::WhenReady, message)
        };
        let api = self.shared.stacks(&destination).await;
        let live = api.describe_with_owner(stack_name).await?;
        let live =
            live.ok_or_else(|| awaited(format!("does not exist in {}", destination.region)))?;
        let namespace = Object::of(&live).and_then(|owner| owner.namespace);
        // An empty stack has no tags yet, and no outputs to keep from anyone.
        if self.shared.settings.policy.keeps_to_namespaces
            && DeployPath::of(Some(&live)) != DeployPath::Create
            && namespace.as_ref() != Some(&self.key.namespace)
        {
            let message = format!(
                "stack {stack_name} belongs to no object of this namespace (--no-cross-namespace-refs)"
            );
            return Err(ReconcileError::new(Reason::AccessDenied, Retry::Stalled, message));
        }
        if DeployPath::of(Some(&live)) != DeployPath::Update {
            return Err(awaited(format!("is {}", live.status)));
        }
        let value = live.outputs.get(output_key);
        let value = value.ok_or_else(|| awaited(format!("has no output {output_key}")))?;
        if self.secrecy(&api, &live).await?.hides_output(output_key) {
            self.secrets = self.secrets.with([value.clone()]);
        }
        Ok((value.clone(), live.revision().unwrap_or_default()))
    }
}
