//! A stack's outputs, in the status and in a ConfigMap or Secret.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::{ByteString, NamespaceResourceScope};
use keelctl_plan::FieldChange;
use keelctl_stack::fields::{Holder, OutputsTarget, Spec};
use keelctl_stack::{LiveStack, Secrecy, Stacks};
use kube::api::{Api, PostParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Reconciler;
use super::error::{ReconcileError, Retry};
use super::task_state::StackVersion;
use crate::NAME;
use crate::api::{KIND, Reason};
use crate::kubernetes::explain;

impl Reconciler {
    /// The template is read once for each operation on a stack.
    pub(super) async fn secrecy(
        &mut self,
        api: &Stacks,
        live: &LiveStack,
    ) -> Result<Secrecy, ReconcileError> {
        match self.state.secrecies.get(&live.id) {
            _ if live.outputs.is_empty() => Ok(Secrecy::default()),
            Some((mark, known)) if *mark == StackVersion::of(Some(live)) => Ok(known.clone()),
            _ => {
                let secrecy = api.secrecy(live).await?;
                self.remember_secrecy(live, secrecy.clone());
                Ok(secrecy)
            }
        }
    }

    pub(super) fn remember_secrecy(&mut self, live: &LiveStack, secrecy: Secrecy) {
        self.state.secrecies.insert(live.id.clone(), (StackVersion::of(Some(live)), secrecy));
    }

    pub(super) async fn publish(
        &mut self,
        api: &Stacks,
        spec: &Spec,
        live: &LiveStack,
    ) -> Result<(), ReconcileError> {
        let (outputs, secrecy) = (&live.outputs, self.secrecy(api, live).await?);
        let target = spec.write_outputs_to.as_ref();
        let is_private = target.is_some_and(|target| target.kind == Holder::Secret);
        // The template does not tell that a plain parameter holds another stack's secret output.
        let is_secret =
            |key: &str, value: &str| secrecy.hides_output(key) || self.secrets.are_in(value);
        let shown = |(key, value): (&String, &String)| {
            let is_hidden = is_private || is_secret(key, value);
            (key.clone(), if is_hidden { FieldChange::HIDDEN } else { value }.to_owned())
        };
        let secret = outputs.iter().find(|(key, value)| is_secret(key, value));
        self.status.outputs = outputs.iter().map(shown).collect();
        let Some(OutputsTarget { kind, name }) = target else { return Ok(()) };
        let written = match (kind, secret) {
            (Holder::Secret, _) => {
                let bytes = |(key, value): (&String, &String)| {
                    (key.clone(), ByteString(value.clone().into()))
                };
                let data = (!outputs.is_empty()).then(|| outputs.iter().map(bytes).collect());
                self.write(name, |secret: &mut Secret| secret.data = data).await
            }
            (Holder::ConfigMap, None) => {
                let data = (!outputs.is_empty()).then(|| outputs.clone());
                self.write(name, |map: &mut ConfigMap| map.data = data).await
            }
            (Holder::ConfigMap, Some((key, _))) => Err(format!(
                "output {key} holds a NoEcho value or another secret, so they belong in a Secret"
            )),
        };
        written.map_err(|why| {
            let message =
                format!("the stack is deployed, but its outputs are not in {kind} {name}: {why}");
            ReconcileError::new(Reason::OutputsFailed, Retry::Soon, message)
        })
    }

    /// The object owns what it writes, so that goes when the object does.
    async fn write<K>(&self, name: &str, fill: impl FnOnce(&mut K)) -> Result<(), String>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned,
    {
        let kubernetes = &self.shared.kubernetes;
        let api = Api::<K>::namespaced(kubernetes.client.clone(), &self.key.namespace);
        let before = kubernetes.call(api.get_opt(name)).await.map_err(|error| explain(&error))?;
        let mut after = before.clone().unwrap_or_default();
        let owners = after.owner_references_mut();
        // By name, since a restore from a backup gives the object another UID.
        match owners.iter().position(|owner| owner.kind == KIND && owner.name == self.key.name) {
            Some(ours) => owners[ours].uid = self.object.uid().unwrap_or_default(),
            None if before.is_none() => owners.extend(self.object.controller_owner_ref(&())),
            None => return Err("something else made it. Choose another name".to_owned()),
        }
        after.meta_mut().name = Some(name.to_owned());
        fill(&mut after);
        let params = PostParams { field_manager: Some(NAME.to_owned()), ..PostParams::default() };
        let written = match before {
            None => kubernetes.call(api.create(&params, &after)).await,
            Some(before) if before == after => return Ok(()),
            Some(_) => kubernetes.call(api.replace(name, &params, &after)).await,
        };
        written.map(drop).map_err(|error| explain(&error))
    }
}
