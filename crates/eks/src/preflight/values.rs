//! An add-on's configuration values, against the schema that EKS has for its version. A value may be
//! a password, so the messages quote only keys and the schema.

use boon::{Compiler, ErrorKind, InstanceToken, Schemas, SchemeUrlLoader, ValidationError};
use keelctl_aws::Service::Eks;
use keelctl_manifest::{FieldPath, closest};
use keelctl_plan::listed;
use serde_json::Value;

use super::findings::{Checked, Findings};
use super::subject::Subject;
use crate::addon::apply::AddonVerb;
use crate::item::object::parsed;
use crate::lookups::can_look_up;

const SCHEMA_URL: &str = "urn:keelctl:addon";

pub async fn check(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, .. }, mut findings) = (subject, Findings::default());
    for put in subject.addons() {
        let (name, version) = (&put.name, &put.settings.version);
        let is_unchanged = matches!(&put.verb, AddonVerb::Update(was)
            if was.values == put.settings.values && was.version == *version);
        let text = put.settings.values.as_ref().map(|values| values.0.expose());
        let Some(text) = text.filter(|text| !is_unchanged && can_look_up(text)) else { continue };
        let request = aws.eks().describe_addon_configuration().addon_name(name);
        let request = request.addon_version(version).send();
        let reply = aws.call(Eks, "DescribeAddonConfiguration", request).await?;
        let address = cx.item_address("addon", name);
        let schema = serde_json::from_str(reply.configuration_schema().unwrap_or("{}")).ok();
        let Some(faults) = schema.and_then(|schema| faults(&schema, &parsed(text))) else {
            findings.notice(
                &address,
                "its values were not compared with EKS's schema, which cannot be read",
            );
            continue;
        };
        let mut declared = cx.cluster.config.addons().with_paths();
        let in_files =
            declared.find(|(_, it)| it.name() == *name && it.configuration_values.is_some());
        let path: Option<FieldPath> = in_files.map(|(path, _)| path.key("configurationValues"));
        for (fault, near) in faults {
            let message = format!("{name} {version} {fault}");
            let help = near.map(|near| format!("Did you mean `{near}`?")).unwrap_or_else(|| {
                format!("`aws eks describe-addon-configuration --addon-name {name} --addon-version {version}` prints its schema.")
            });
            match &path {
                Some(path) => {
                    findings.problems.push(cx.problem(path, message, help).without_snippet())
                }
                None => findings.refuse(
                    &address,
                    format!("it keeps the values that it has, but {message}"),
                    help,
                ),
            }
        }
    }
    Ok(findings)
}

/// What is wrong with `values`, each with the key that was probably meant. `None` for a bad schema.
fn faults(schema: &Value, values: &Value) -> Option<Vec<(String, Option<String>)>> {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    // The default loader would read the files that a schema refers to.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(SCHEMA_URL, schema.clone()).ok()?;
    let compiled = compiler.compile(SCHEMA_URL, &mut schemas).ok()?;
    let mut faults = Vec::new();
    if let Err(error) = schemas.validate(values, compiled) {
        describe(schema, &error, &mut faults);
    }
    Some(faults)
}

fn describe(schema: &Value, error: &ValidationError, faults: &mut Vec<(String, Option<String>)>) {
    let step = |token: &InstanceToken| match token {
        InstanceToken::Prop(key) => format!(".{key}"),
        InstanceToken::Item(index) => format!("[{index}]"),
    };
    let path: String = error.instance_location.tokens.iter().map(step).collect();
    let below = |key: &str| format!("{path}.{key}").trim_start_matches('.').to_owned();
    let here = if path.is_empty() { "its values".to_owned() } else { format!("`{}`", &path[1..]) };
    let fault = match &error.kind {
        ErrorKind::AdditionalProperties { got } => {
            let pointer = error.schema_url.split_once('#').map_or("", |(_, pointer)| pointer);
            let known = schema.pointer(pointer).and_then(|it| it["properties"].as_object());
            for key in got {
                let near = closest(key, known.into_iter().flatten().map(|(key, _)| key.as_str()));
                faults.push((format!("has no setting `{}`", below(key)), near.map(below)));
            }
            return;
        }
        ErrorKind::Required { want } => {
            format!("needs {}", listed(want.iter().map(|key| format!("`{}`", below(key)))))
        }
        ErrorKind::Type { got, want } => {
            let wanted: Vec<String> = want.iter().map(|it| it.to_string()).collect();
            format!("wants {here} of the type {}, not {got}", wanted.join(" or "))
        }
        ErrorKind::Enum { want } => format!("wants {here} to be one of {}", listed(want.iter())),
        ErrorKind::Minimum { want, .. } => format!("wants {here} to be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("wants {here} to be at most {want}"),
        ErrorKind::Pattern { want, .. } => format!("wants {here} to match {want}"),
        ErrorKind::Group
        | ErrorKind::Schema { .. }
        | ErrorKind::Reference { .. }
        | ErrorKind::AllOf
            if !error.causes.is_empty() =>
        {
            return error.causes.iter().for_each(|cause| describe(schema, cause, faults));
        }
        _ => format!("does not take {here} as given"),
    };
    faults.push((fault, None));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn faults_name_keys_and_never_values() {
        let closed = |properties| json!({"additionalProperties": false, "properties": properties});
        let schema = json!({
            "$schema": "http://json-schema.org/draft-06/schema#",
            "$ref": "#/definitions/Top",
            "definitions": {
                "Top": closed(json!({"env": {"$ref": "#/definitions/Env"}, "mode": {"enum": ["ipvs"]}})),
                "Env": closed(json!({"WARM_IP_TARGET": {"type": "string"}, "PIN": {"pattern": "^a"}})),
            },
        });
        let values = json!({"mode": "hunter2", "env": {"WARM_IP_TARGT": "hunter2", "WARM_IP_TARGET": 1, "PIN": "hunter2"}});
        let mut found = faults(&schema, &values).unwrap();
        found.sort();
        let expected = json!([
            ["has no setting `env.WARM_IP_TARGT`", "env.WARM_IP_TARGET"],
            ["wants `env.PIN` to match ^a", null],
            ["wants `env.WARM_IP_TARGET` of the type string, not number", null],
            ["wants `mode` to be one of \"ipvs\"", null],
        ]);
        assert_eq!(json!(found), expected);
        assert_eq!(faults(&schema, &json!({"mode": "ipvs"})), Some(Vec::new()));
    }
}
