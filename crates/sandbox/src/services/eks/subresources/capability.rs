//! Capabilities. Nothing runs for them.

use serde_json::{Value, json};

use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::services::eks::checks::{check_name, check_role, check_tags};
use crate::services::eks::errors::{bad_parameter, not_found};
use crate::services::eks::listing::listing;
use crate::services::eks::state::{Capability, Change, Cluster, Status, Target};
use crate::world::Cx;

const CREATE_SECONDS: u32 = 180;
const UPDATE_SECONDS: u32 = 30;
const DELETE_SECONDS: u32 = 90;
/// Each type, with what its access policy is called.
const TYPES: [(&str, &str); 3] = [("ACK", "ACK"), ("KRO", "KRO"), ("ARGOCD", "ArgoCD")];

impl Capability {
    pub fn role(&self) -> String {
        self.fields.text_or("roleArn", "")
    }

    pub fn policy(&self) -> &'static str {
        TYPES.iter().find(|(kind, _)| self.fields["type"] == *kind).map_or("", |(_, name)| name)
    }

    pub fn set(&mut self, cx: &Cx, input: &Value) -> Result<()> {
        let role = input.need("roleArn")?;
        check_role(cx, &role, "capabilities.eks")?;
        if (self.fields["type"] == "ARGOCD")
            != input["configuration"]["argoCd"]["awsIdc"].has("idcInstanceArn")
        {
            bad_parameter!(
                "An Identity Center instance is required for ARGOCD, and allowed for no other type"
            );
        }
        if input.need("deletePropagationPolicy")? != "RETAIN" {
            bad_parameter!("deletePropagationPolicy must be RETAIN");
        }
        self.fields.set("roleArn", role);
        self.fields.set("configuration", input["configuration"].clone());
        Ok(())
    }

    pub fn describe(&self) -> Value {
        let mut described = self.fields.clone();
        described.set("status", json!(self.status));
        described.set("tags", json!(self.tags));
        described
    }
}

pub fn find<'a>(cluster: &'a mut Cluster, name: &str) -> Result<&'a mut Capability> {
    cluster
        .subresources
        .capabilities
        .get_mut(name)
        .ok_or_else(|| not_found(format!("No capability found for name: {name}.")))
}

pub fn create(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<String> {
    let (name, kind) = (input.need("capabilityName")?, input.need("type")?);
    check_name("capability", &name, 100)?;
    cluster.check_up()?;
    if !TYPES.iter().any(|(known, _)| *known == kind) {
        bad_parameter!("The type {kind} is not valid");
    }
    if cluster.config.authentication_mode == "CONFIG_MAP" {
        refuse!(
            "InvalidRequestException",
            "Capabilities need the authentication mode API or API_AND_CONFIG_MAP"
        );
    }
    if cluster
        .subresources
        .capabilities
        .iter()
        .any(|(other, it)| *other == name || it.fields["type"] == kind)
    {
        refuse!(409 "ResourceInUseException", "The cluster already has a capability of this name or type");
    }
    let resource =
        format!("capability/{}/{}/{name}/{}", cluster.name, kind.to_lowercase(), cx.ids.uuid());
    let (arn, now) = (cx.region.arn("eks", &resource), cx.clock.now.epoch());
    let fields = json!({
        "capabilityName": name, "arn": arn, "clusterName": cluster.name, "type": kind, "version": "1.0.0-eks-1",
        "deletePropagationPolicy": "RETAIN", "health": {"issues": []}, "createdAt": now, "modifiedAt": now,
    });
    let (tags, due) = (check_tags(input.tags("tags"))?, cx.clock.after(CREATE_SECONDS));
    let mut capability =
        Capability { arn: arn.clone(), tags, status: Status::Creating, fields, due };
    capability.set(cx, input)?;
    cluster.subresources.capabilities.insert(name, capability);
    Ok(arn)
}

/// A mapping that is added takes the place of its role's; one that is removed takes its identities.
fn edited_mappings(argo: &Value, edit: &Value) -> Value {
    let added = edit.list("addOrUpdateRoleMappings");
    let mut mappings = argo.list("rbacRoleMappings").to_vec();
    mappings.retain(|it| added.iter().all(|new| new["role"] != it["role"]));
    mappings.extend_from_slice(added);
    for removed in edit.list("removeRoleMappings") {
        for mapping in mappings.iter_mut().filter(|it| it["role"] == removed["role"]) {
            let mut identities = mapping.list("identities").to_vec();
            identities.retain(|it| !removed.list("identities").contains(it));
            mapping.set("identities", identities);
        }
    }
    mappings.into_iter().filter(|it| !it.list("identities").is_empty()).collect()
}

fn update(cx: &mut Cx, cluster: &mut Cluster, name: &str, input: &Value) -> Result<Value> {
    cluster.check_idle(&Target::Capability(name.to_owned()))?;
    let capability = find(cluster, name)?;
    if capability.status != Status::Active {
        refuse!(409 "ResourceInUseException", "The capability {name} is not active");
    }
    let mut fields = capability.fields.clone();
    if let Some(role) = input.text("roleArn") {
        check_role(cx, &role, "capabilities.eks")?;
        fields.set("roleArn", role);
    }
    let edit = &input["configuration"]["argoCd"];
    if edit.is_object() {
        if fields["type"] != "ARGOCD" {
            bad_parameter!("Only a capability of the type ARGOCD has an Argo CD configuration");
        }
        let mut argo = fields["configuration"]["argoCd"].clone();
        let mappings = edited_mappings(&argo, &edit["rbacRoleMappings"]);
        argo.set("rbacRoleMappings", mappings);
        if edit.has("networkAccess") {
            argo.set("networkAccess", edit["networkAccess"].clone());
        }
        fields.set("configuration", json!({"argoCd": argo}));
    }
    let change = Change::Capability(name.to_owned(), fields);
    Ok(json!({"update": cluster.start_update(cx, "CapabilityUpdate", UPDATE_SECONDS, change, &[])}))
}

/// The end of an update.
pub fn settle(cluster: &mut Cluster, name: &str, fields: Value) {
    if let Some(capability) = cluster.subresources.capabilities.get_mut(name) {
        capability.fields = fields;
    }
}

pub fn delete(cx: &mut Cx, cluster: &mut Cluster, name: &str) -> Result<()> {
    let capability = find(cluster, name)?;
    if capability.status != Status::Deleting {
        (capability.status, capability.due) = (Status::Deleting, cx.clock.after(DELETE_SECONDS));
    }
    Ok(())
}

pub(super) fn handle(
    cx: &mut Cx,
    cluster: &mut Cluster,
    action: &str,
    input: &Value,
) -> Result<Value> {
    let name = input.text_or("capabilityName", "");
    match action {
        "ListCapabilities" => {
            return listing(
                "capabilities",
                cluster.subresources.capabilities.values().map(Capability::describe),
                input,
            );
        }
        "CreateCapability" => drop(create(cx, cluster, input)?),
        "UpdateCapability" => return update(cx, cluster, &name, input),
        "DeleteCapability" => delete(cx, cluster, &name)?,
        "DescribeCapability" => {}
        _ => return Err(ApiError::unknown_action(action)),
    }
    Ok(json!({"capability": find(cluster, &name)?.describe()}))
}

pub(super) fn tick(cx: &mut Cx, cluster: &mut Cluster) -> bool {
    let mut progress = false;
    cluster
        .subresources
        .capabilities
        .retain(|_, it| it.status.settle(cx.clock.reached(it.due), &mut progress));
    progress
}
