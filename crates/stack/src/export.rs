//! The files that describe a live stack, whoever deployed it.

use std::path::PathBuf;

use keelctl_plan::Failure;
use serde_json::{Value, json};

use crate::nested::parsed;
use crate::observe::is_mask;
use crate::owner::{Claim, claim};
use crate::secrecy::no_echo_keys;
use crate::{
    Deployment, INLINE_LIMIT, KIND, LiveStack, Object, Phase, Preview, Previews, Stacks,
    TakenSecrets, is_reserved_tag,
};

/// One stack's files.
#[derive(Default)]
pub struct Exported {
    /// Each with its path in the folder of all.
    pub files: Vec<(PathBuf, String)>,
    /// What the user has to look at.
    pub warnings: Vec<String>,
    /// Why its template is not among the files.
    pub failure: Option<Failure>,
}

/// Why no manifest can stand for the stack.
pub fn unexportable(live: &LiveStack) -> Option<String> {
    match (claim(live, None), live.status.phase()) {
        (Claim::Foreign(reason), _) => Some(reason),
        _ if live.name.starts_with("StackSet-") => Some("it is part of a StackSet".to_owned()),
        (_, Phase::Stable) => None,
        _ => Some(format!("it is {}", live.status)),
    }
}

fn manifest(
    live: &LiveStack,
    is_secret: impl Fn(&String) -> bool,
    paths: (&str, Option<&str>),
    region: &str,
) -> Value {
    let parameter = |(key, value): (&String, &String)| match is_secret(key) || is_mask(value) {
        true => json!({"key": key, "usePreviousValue": true}),
        false => json!({"key": key, "value": value.replace("${", "$${")}),
    };
    let tags = live.tags.iter().filter(|(key, _)| !is_reserved_tag(key));
    let Object { name, namespace } = Object::of(live).unwrap_or_else(|| Object {
        name: live.name.to_lowercase().trim_end_matches('-').to_owned(),
        namespace: None,
    });
    let mut spec = json!({
        "stackName": (name != live.name).then_some(&live.name),
        "region": region,
        "templatePath": paths.0,
        "stackPolicyPath": paths.1,
        "stackParameters": live.parameters.iter().map(parameter).collect::<Value>(),
        "stackTags": tags.map(|(key, value)| json!({"key": key, "value": value})).collect::<Value>(),
        "roleARN": live.role,
        "terminationProtection": live.protected.filter(|on| *on),
        "notificationARNs": live.notification_arns,
        "rollbackAlarms": Vec::from_iter(live.rollback.alarms.keys()),
        "rollbackMonitoringMinutes": (live.rollback.minutes > 0).then_some(live.rollback.minutes),
    });
    let mut metadata = json!({"name": name, "namespace": namespace});
    for fields in [&mut spec, &mut metadata].into_iter().filter_map(Value::as_object_mut) {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    json!({"apiVersion": KIND.api_version, "kind": KIND.kind, "metadata": metadata, "spec": spec})
}

impl Stacks {
    /// The files of a stack that was described by name. Their plan changes no resource.
    pub async fn export_stack(
        &self,
        live: &LiveStack,
        taken: &TakenSecrets,
    ) -> Result<Exported, Failure> {
        let name = &live.name;
        let (text, policy) = tokio::try_join!(self.template(&live.id), self.policy(&live.id))?;
        let mut secrets = no_echo_keys(&parsed(&text));
        secrets.extend(taken.keys((self, live), |_, _| true).await?);
        let extension = if text.trim_start().starts_with('{') { "json" } else { "yaml" };
        let path = format!("templates/{name}.{extension}");
        let policy = policy.map(|it| (format!("policies/{name}.json"), format!("{it:#}\n")));
        let paths = (path.as_str(), policy.as_ref().map(|it| it.0.as_str()));
        let document = manifest(live, |key| secrets.contains(key), paths, self.aws.region());
        let yaml = serde_saphyr::to_string(&document).map_err(|error| {
            Failure::new(format!("cannot write the manifest of {name}: {error}"))
        })?;

        let mut exported = Exported::default();
        exported.files.push((format!("{name}.yaml").into(), yaml));
        exported.files.extend(policy.map(|(path, text)| (path.into(), text)));
        match self.is_mangled(live, &text).await {
            Some(true) => {
                let message = format!(
                    "stack {name}: CloudFormation gives `?` for what is not ASCII in its template, and that copy would change the stack"
                );
                let hint = format!("Put your own copy at {path}.");
                exported.failure = Some(Failure::new(message).hint(hint));
                return Ok(exported);
            }
            Some(false) => {}
            None => exported.warnings.push(format!(
                "stack {name}: check each `?` in {path}, since CloudFormation gives that for what is not ASCII"
            )),
        }
        exported.files.push((path.into(), text));
        Ok(exported)
    }

    /// Whether a `?` in the deployed template stands for something else that matters. Only a change
    /// set tells, and `None` is that none could be made.
    async fn is_mangled(&self, live: &LiveStack, text: &str) -> Option<bool> {
        if !text.contains('?') {
            return Some(false);
        }
        let mut same = Deployment::keeping(live, text.to_owned());
        same.may_nest = text.contains(crate::events::NESTED_STACK);
        if text.len() > INLINE_LIMIT {
            return None;
        }
        let Preview::Changes(effects) = self.preview(&mut same, Previews::Discard).await.ok()??
        else {
            return Some(false);
        };
        // A new value in Parameter Store changes resources too, but not those with a `?`.
        let template = parsed(text);
        let is_marked = |part: &Value| part.to_string().contains('?');
        // Any resource may read those.
        let is_shared = is_marked(&template["Mappings"]) || is_marked(&template["Conditions"]);
        let has_mark = |id: &String| is_shared || is_marked(&template["Resources"][id]);
        effects.iter().any(|it| has_mark(&it.path)).then_some(true)
    }
}
