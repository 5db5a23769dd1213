//! A cluster's one OIDC identity provider. Its tokens are not accepted.

use serde_json::{Value, json};

use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::services::eks::checks::check_tags;
use crate::services::eks::errors::{bad_parameter, not_found};
use crate::services::eks::listing::listing;
use crate::services::eks::state::{Change, Cluster, Provider, Status, Target};
use crate::world::Cx;

const SECONDS: u32 = 600;
const NAME: &str = "identityProviderConfigName";

/// Ends the update that adds or removes it.
pub fn settle(cluster: &mut Cluster) {
    cluster.subresources.provider.take_if(|it| !it.status.settle(true, &mut false));
}

fn associate(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<()> {
    let mut fields = input["oidc"].clone();
    let (name, _) = (fields.need(NAME)?, fields.need("clientId")?);
    if !fields.need("issuerUrl")?.starts_with("https://") {
        bad_parameter!("The issuerUrl must begin with https://");
    }
    if cluster.subresources.provider.is_some() {
        refuse!(
            "ResourceLimitExceededException",
            "A cluster can have only one OIDC identity provider"
        );
    }
    fields.set("clusterName", cluster.name.as_str());
    let arn = cx.region.arn(
        "eks",
        &format!("identityproviderconfig/{}/oidc/{name}/{}", cluster.name, cx.ids.uuid()),
    );
    cluster.subresources.provider = Some(Provider {
        arn,
        tags: check_tags(input.tags("tags"))?,
        status: Status::Creating,
        fields,
    });
    Ok(())
}

fn find<'a>(cluster: &'a mut Cluster, input: &Value) -> Result<&'a mut Provider> {
    let name = input["identityProviderConfig"].need("name")?;
    let provider = cluster.subresources.provider.as_mut().filter(|it| it.fields[NAME] == name);
    provider
        .ok_or_else(|| not_found(format!("No identity provider config found for name: {name}.")))
}

pub(super) fn handle(
    cx: &mut Cx,
    cluster: &mut Cluster,
    action: &str,
    input: &Value,
) -> Result<Value> {
    match action {
        "ListIdentityProviderConfigs" => {
            let all = cluster
                .subresources
                .provider
                .iter()
                .map(|it| json!({"type": "oidc", "name": it.fields[NAME]}));
            return listing("identityProviderConfigs", all, input);
        }
        "DescribeIdentityProviderConfig" => {
            return Ok(
                json!({"identityProviderConfig": {"oidc": find(cluster, input)?.describe()}}),
            );
        }
        _ => cluster.check_idle(&Target::Cluster)?,
    }
    match action {
        "AssociateIdentityProviderConfig" => associate(cx, cluster, input)?,
        "DisassociateIdentityProviderConfig" => find(cluster, input)?.status = Status::Deleting,
        _ => return Err(ApiError::unknown_action(action)),
    }
    Ok(json!({"update": cluster.start_update(cx, action, SECONDS, Change::Provider, &[])}))
}
