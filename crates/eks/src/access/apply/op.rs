//! The operations on access entries, aws-auth and identity providers.

use keelctl_plan::{Failure, Impact, Input};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::entry::{PutEntry, delete_entry, put_entry};
use super::kubernetes::RowEdit;
use super::{kubernetes, provider};
use crate::access::model::{Mapping, Provider};
use crate::item::apply::ClusterStep;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum AccessOp {
    PutEntry(PutEntry),
    /// Deletes the entry of this principal.
    DeleteEntry(String),
    EditRows(RowEdit),
    /// Gives a node role its row in aws-auth.
    AdmitNodes {
        role: Input,
        is_windows: bool,
    },
    /// Lets EMR on EKS use this namespace.
    GrantEmr(String),
    RevokeEmr(String),
    AssociateProvider {
        name: String,
        provider: Provider,
        tags: Tags,
    },
    /// Waits until EKS has finished with the identity provider of this name.
    AwaitProvider(String),
    DisassociateProvider(String),
}

impl AccessOp {
    pub fn impact(&self) -> Impact {
        match self {
            Self::AwaitProvider(_) => Impact::Reads,
            Self::EditRows(edit) if !edit.remove.is_empty() => Impact::Deletes("a row of aws-auth"),
            Self::PutEntry(_)
            | Self::EditRows(_)
            | Self::AdmitNodes { .. }
            | Self::GrantEmr(_)
            | Self::AssociateProvider { .. } => Impact::Writes,
            Self::DeleteEntry(_) => Impact::Deletes("AWS::EKS::AccessEntry"),
            Self::RevokeEmr(_) => Impact::Deletes("RoleBinding"),
            Self::DisassociateProvider(_) => Impact::Deletes("AWS::EKS::IdentityProviderConfig"),
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        match self {
            Self::PutEntry(put) => put_entry(on, put).await,
            Self::DeleteEntry(principal) => delete_entry(on, principal).await,
            Self::EditRows(edit) => on.kubernetes(|api| edit.run(api)).await,
            Self::AdmitNodes { role, is_windows } => {
                let put = vec![Mapping::for_nodes(&on.step.resolve(role)?, *is_windows)];
                let edit = RowEdit { put, ..RowEdit::default() };
                on.kubernetes(|api| edit.run(api)).await
            }
            Self::GrantEmr(namespace) => {
                on.kubernetes(|api| kubernetes::grant_emr(api, namespace)).await
            }
            Self::RevokeEmr(namespace) => {
                on.kubernetes(|api| kubernetes::revoke_emr(api, namespace)).await
            }
            Self::AssociateProvider { name, provider, tags } => {
                provider::associate(on, name, provider, tags).await
            }
            Self::AwaitProvider(name) => provider::await_rest(on, name).await.map(drop),
            Self::DisassociateProvider(name) => provider::disassociate(on, name).await,
        }
    }
}
