//! Parameter Store and Secrets Manager.

use aws_sdk_ssm::types::ParameterType;
use keelctl_plan::Secret;

use crate::Service::{SecretsManager, Ssm};
use crate::{Aws, AwsError, Found};

/// A value in Parameter Store.
pub struct Parameter {
    /// Its value, decrypted.
    pub value: Secret,
    /// Whether it is a SecureString.
    pub is_secret: bool,
}

impl Aws {
    /// The parameter of this name, if there is one.
    pub async fn parameter(&self, name: &str) -> Result<Option<Parameter>, AwsError> {
        let request = self.ssm().get_parameters().names(name).with_decryption(true).send();
        let found = self.call(Ssm, "GetParameters", request).await?.parameters;
        Ok(found.into_iter().flatten().next().map(|it| Parameter {
            is_secret: it.r#type == Some(ParameterType::SecureString),
            value: Secret::new(it.value.unwrap_or_default()),
        }))
    }

    /// The names and values of all parameters under `path`.
    pub async fn parameters_under(&self, path: &str) -> Result<Vec<(String, String)>, AwsError> {
        let request = self.ssm().get_parameters_by_path().path(path).recursive(true);
        let (mut pages, mut found) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = self.call(Ssm, "GetParametersByPath", pages.try_next()).await? {
            found.extend(
                page.parameters.into_iter().flatten().filter_map(|it| it.name.zip(it.value)),
            );
        }
        Ok(found)
    }

    /// Sets a plain parameter.
    pub async fn put_parameter(&self, name: &str, value: &str) -> Result<(), AwsError> {
        let request = self.ssm().put_parameter().name(name).value(value).overwrite(true);
        self.call(Ssm, "PutParameter", request.r#type(ParameterType::String).send()).await.map(drop)
    }

    /// Deletes a parameter, if it is there.
    pub async fn delete_parameter(&self, name: &str) -> Result<(), AwsError> {
        let request = self.ssm().delete_parameter().name(name).send();
        self.call(Ssm, "DeleteParameter", request).await.found().map(drop)
    }

    /// The current text of the secret with this name or ARN, if there is one.
    pub async fn secret(&self, id: &str) -> Result<Option<Secret>, AwsError> {
        let request = self.secrets().get_secret_value().secret_id(id).send();
        let Some(reply) = self.call(SecretsManager, "GetSecretValue", request).await.found()?
        else {
            return Ok(None);
        };
        let binary = || AwsError::incomplete(SecretsManager, "GetSecretValue", "text");
        Ok(Some(Secret::new(reply.secret_string.ok_or_else(binary)?)))
    }
}
