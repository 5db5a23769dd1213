//! Pod identity associations.

use serde_json::{Value, json};

use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::services::eks::checks::{check_role, check_tags};
use crate::services::eks::errors::{bad_parameter, not_found};
use crate::services::eks::listing::listing;
use crate::services::eks::state::{Association, Cluster};
use crate::services::iam::create;
use crate::world::Cx;

impl Association {
    pub fn describe(&self) -> Value {
        let mut described = self.fields.clone();
        described.set("tags", json!(self.tags));
        described
    }

    pub fn is_of(&self, addon_arn: &str) -> bool {
        self.fields["ownerArn"] == addon_arn
    }

    /// Takes whatever a request sets. An empty text clears a setting.
    fn set(&mut self, cx: &Cx, input: &Value) -> Result<()> {
        let mut fields = self.fields.clone();
        for key in ["roleArn", "targetRoleArn", "policy"].into_iter().filter(|key| input.has(key)) {
            fields.set(key, input.text(key).filter(|text| !text.is_empty()));
        }
        fields.set(
            "disableSessionTags",
            input.flag("disableSessionTags").unwrap_or(fields.is("disableSessionTags")),
        );
        check_role(cx, &fields.need("roleArn")?, "pods.eks")?;
        if fields.has("policy")
            && (!fields.is("disableSessionTags") || create::document(&fields["policy"]).is_err())
        {
            bad_parameter!(
                "A policy must be a valid IAM policy, and needs disableSessionTags to be true"
            );
        }
        self.fields = fields;
        Ok(())
    }
}

/// Returns the ID. `owner` is the ARN of the add-on that it is for.
pub fn create(
    cx: &mut Cx,
    cluster: &mut Cluster,
    input: &Value,
    owner: Option<&str>,
) -> Result<String> {
    let (namespace, account) = (input.need("namespace")?, input.need("serviceAccount")?);
    let mut others = cluster.subresources.associations.iter();
    if let Some((id, _)) = others.find(|(_, it)| {
        it.fields["namespace"] == namespace && it.fields["serviceAccount"] == account
    }) {
        refuse!(409 "ResourceInUseException", "Association already exists: {id}");
    }
    let id = format!("a-0{}", cx.ids.suffix(16).to_lowercase());
    let arn = cx.region.arn("eks", &format!("podidentityassociation/{}/{id}", cluster.name));
    let fields = json!({
        "clusterName": cluster.name, "namespace": namespace, "serviceAccount": account, "ownerArn": owner,
        "associationId": id, "associationArn": arn, "createdAt": cx.clock.now.epoch(),
    });
    let mut association = Association { arn, tags: check_tags(input.tags("tags"))?, fields };
    association.set(cx, input)?;
    cluster.subresources.associations.insert(id.clone(), association);
    Ok(id)
}

pub(super) fn handle(
    cx: &mut Cx,
    cluster: &mut Cluster,
    action: &str,
    input: &Value,
) -> Result<Value> {
    if action == "ListPodIdentityAssociations" {
        let is_asked = |it: &&Value| {
            ["namespace", "serviceAccount"]
                .iter()
                .all(|key| !input.has(key) || input[key] == it[key])
        };
        let all = cluster.subresources.associations.values().map(|it| &it.fields);
        return listing("associations", all.filter(is_asked), input);
    }
    let id = match action {
        "CreatePodIdentityAssociation" => create(cx, cluster, input, None)?,
        _ => input.need("associationId")?,
    };
    let all = &mut cluster.subresources.associations;
    let association =
        all.get_mut(&id).ok_or_else(|| not_found(format!("Association not found: {id}")))?;
    match action {
        "UpdatePodIdentityAssociation" if association.fields.has("ownerArn") => {
            refuse!(
                "InvalidRequestException",
                "An association that an add-on owns is updated through the add-on"
            )
        }
        "UpdatePodIdentityAssociation" => association.set(cx, input)?,
        "CreatePodIdentityAssociation"
        | "DescribePodIdentityAssociation"
        | "DeletePodIdentityAssociation" => {}
        _ => return Err(ApiError::unknown_action(action)),
    }
    let reply = json!({"association": association.describe()});
    if action.starts_with("Delete") {
        all.remove(&id);
    }
    Ok(reply)
}
