//! OpenID Connect providers. Their issuers are never called.

use serde_json::{Value, json};

use super::state::{Provider, no_such};
use crate::error::{ApiError, Result, invalid, refuse};
use crate::fields::Fields;
use crate::world::Cx;

pub(super) fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let arn = || input.need("OpenIDConnectProviderArn");
    let missing = || {
        no_such(format!("OpenIDConnect Provider not found for arn {}", arn().unwrap_or_default()))
    };
    match action {
        "CreateOpenIDConnectProvider" => {
            let given = input.need("Url")?;
            let Some((authority, path)) = given
                .strip_prefix("https://")
                .map(|it| it.split_at(it.find('/').unwrap_or(it.len())))
            else {
                invalid!("Invalid Open ID Connect Provider URL. The URL must begin with https://");
            };
            let url = format!("{}{path}", authority.split(':').next().unwrap_or(authority));
            let arn = cx.region.iam_arn(&format!("oidc-provider/{url}"));
            if cx.iam.providers.contains_key(&arn) {
                refuse!(409 "EntityAlreadyExists", "Provider with url {given} already exists.");
            }
            let (clients, made_in) = (input.texts("ClientIDList"), cx.region.name.to_owned());
            cx.iam
                .providers
                .insert(arn.clone(), Provider { url, clients, tags: input.tags("Tags"), made_in });
            Ok(json!({"OpenIDConnectProviderArn": arn}))
        }
        "GetOpenIDConnectProvider" => {
            cx.iam.providers.get(&arn()?).map(Provider::describe).ok_or_else(missing)
        }
        "DeleteOpenIDConnectProvider" => {
            cx.iam.providers.remove(&arn()?).map(|_| json!({})).ok_or_else(missing)
        }
        "ListOpenIDConnectProviders" => {
            let arns: Value = cx.iam.providers.keys().map(|arn| json!({"Arn": arn})).collect();
            Ok(json!({"OpenIDConnectProviderList": arns}))
        }
        _ => Err(ApiError::unknown_action(action)),
    }
}
