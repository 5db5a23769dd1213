//! The templates of a refactor: the deployed ones, with resources moved and nothing else changed.
//!
//! What a resource reads in the stack that it leaves, and what that stack reads of it, becomes the
//! value that it has now. The update that follows brings in the user's own way to say it.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::holder::Holder;
use super::references::{Rewritten, rewrite, rewrite_needs};
use crate::Secrecy;
use crate::evaluate::{Scope, as_call, entries, is_no_echo, walk};
use crate::op::Move;

/// The templates of `into` and of `sources`, by stack, once `moves` are made. The error says what
/// cannot be carried over.
pub(super) fn refactored(
    into: &Holder,
    sources: &[&Holder],
    moves: &[Move],
) -> Result<BTreeMap<String, Value>, String> {
    let new_ids = |holder: &Holder| -> BTreeMap<&str, &str> {
        let own = moves.iter().filter(|it| it.stack == holder.live.name);
        own.map(|it| (it.from.as_str(), it.to.as_str())).collect()
    };
    let (mut templates, mut own) = (BTreeMap::new(), renamed(into, &new_ids(into))?);
    for source in sources {
        let leaving = new_ids(source);
        for (from, to) in &leaving {
            own["Resources"][*to] = carried((source, into), from, &leaving)?;
        }
        templates.insert(source.live.name.clone(), left(source, &leaving)?);
    }
    templates.insert(into.live.name.clone(), own);
    Ok(templates)
}

fn renamed(holder: &Holder, new_ids: &BTreeMap<&str, &str>) -> Result<Value, String> {
    let rule = |id: &str, _: Option<&str>| {
        Ok(new_ids.get(id).map_or(Rewritten::Same, |new| Rewritten::Renamed((*new).to_owned())))
    };
    let new_id = |id: &str| new_ids.get(id).copied().unwrap_or(id).to_owned();
    let mut template = rewrite(&holder.editable, &rule)?;
    let resources = entries(&template["Resources"]).map(|(id, resource)| {
        let mut resource = resource.clone();
        rewrite_needs(&mut resource, |id| Some(new_id(id)));
        (new_id(id), resource)
    });
    template["Resources"] = resources.collect();
    Ok(template)
}

/// The template of `source` without the resources that are `leaving`.
fn left(source: &Holder, leaving: &BTreeMap<&str, &str>) -> Result<Value, String> {
    let rule = |id: &str, attribute: Option<&str>| match leaving.contains_key(id) {
        true => value_of(source, id, attribute).map(Rewritten::Literal),
        false => Ok(Rewritten::Same),
    };
    let (name, mut template, mut resources) =
        (&source.live.name, source.editable.clone(), Map::new());
    for (id, resource) in entries(&template["Resources"]) {
        if !leaving.contains_key(id.as_str()) {
            let mut resource = rewrite(resource, &rule)
                .map_err(|what| format!("{id} stays in stack {name}, and reads {what}"))?;
            rewrite_needs(&mut resource, |id| (!leaving.contains_key(id)).then(|| id.to_owned()));
            resources.insert(id.clone(), resource);
        }
    }
    template["Resources"] = resources.into();
    let secrecy = Secrecy::of(&source.template, &BTreeMap::new());
    let outputs = template.get_mut("Outputs").and_then(Value::as_object_mut);
    for (key, output) in outputs.into_iter().flatten().filter(|it| it.1.is_object()) {
        output["Value"] = rewrite(&output["Value"], &rule).or_else(|what| {
            match source.live.outputs.get(key) {
                _ if secrecy.hides_output(key) => {
                    Err(format!("the secret output {key} of stack {name} reads {what}"))
                }
                // One that the stack lacks has a condition that is false.
                value => Ok(value.map_or("unused", String::as_str).into()),
            }
        })?;
    }
    Ok(template)
}

/// The resource `id`, with nothing left in it that has a meaning only in `source`.
fn carried(
    (source, into): (&Holder, &Holder),
    id: &str,
    leaving: &BTreeMap<&str, &str>,
) -> Result<Value, String> {
    let (live, scope) = (&source.live, source.scope());
    let rule = |name: &str, attribute: Option<&str>| match leaving.get(name) {
        Some(new) => Ok(Rewritten::Renamed((*new).to_owned())),
        None if name == "AWS::StackId" => Ok(Rewritten::Literal(live.id.clone())),
        // CloudFormation checks that a secret has the same value in both stacks.
        None if name.starts_with("AWS::") || is_no_echo(&into.template["Parameters"][name]) => {
            Ok(Rewritten::Same)
        }
        None if source.template["Parameters"].get(name).is_some() => {
            Err(format!("the NoEcho parameter {name}, which stack {} lacks", into.live.name))
        }
        None => value_of(source, name, attribute).map(Rewritten::Literal),
    };
    let subject = format!("{id} leaves stack {}", live.name);
    let mut resource = rewrite(&inlined(&source.editable["Resources"][id], &scope), &rule)
        .map_err(|what| format!("{subject}, and reads {what}"))?;
    rewrite_needs(&mut resource, |id| leaving.get(id).map(|new| (*new).to_owned()));
    resource.as_object_mut().and_then(|it| it.shift_remove("Condition"));
    let mut is_local = false;
    walk(&resource, &mut |it| {
        is_local |= matches!(as_call(it), Some(("Fn::If" | "Fn::FindInMap", _)))
    });
    match is_local {
        true => Err(format!(
            "{subject}, and reads a condition or a mapping that only CloudFormation can evaluate"
        )),
        false => Ok(resource),
    }
}

/// `value` with its functions evaluated as far as `scope` can, and its literals as they are written.
fn inlined(value: &Value, scope: &Scope) -> Value {
    let evaluated = match value {
        _ if as_call(value).is_some() => scope.value(value),
        Value::Array(items) => items.iter().map(|it| inlined(it, scope)).collect(),
        Value::Object(map) => map.iter().map(|(key, it)| (key, inlined(it, scope))).collect(),
        scalar => scalar.clone(),
    };
    without_unset(evaluated)
}

/// `AWS::NoValue` evaluates to null, which a template cannot hold.
fn without_unset(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            items.into_iter().filter(|it| !it.is_null()).map(without_unset).collect()
        }
        Value::Object(map) => {
            let set = map.into_iter().filter(|(_, it)| !it.is_null());
            set.map(|(key, it)| (key, without_unset(it))).collect()
        }
        scalar => scalar,
    }
}

/// What a `Ref` of the resource, or its `attribute`, gives now. The error names what was asked.
fn value_of(holder: &Holder, id: &str, attribute: Option<&str>) -> Result<String, String> {
    let unknown = || {
        let name = attribute.map_or(id.to_owned(), |it| format!("{id}.{it}"));
        format!("{name}, whose value only CloudFormation knows")
    };
    let resource = holder.resources.get(id).ok_or_else(unknown)?;
    let name = resource.physical_id.as_deref().ok_or_else(unknown)?;
    let Some(attribute) = attribute else { return Ok(name.to_owned()) };

    let live = &holder.live;
    let call = serde_json::json!({"Fn::GetAtt": [id, attribute]});
    let secrecy = Secrecy::of(&holder.template, &BTreeMap::new());
    let mut outputs = entries(&holder.template["Outputs"]);
    let output = outputs.find(|(key, it)| it["Value"] == call && !secrecy.hides_output(key));
    if let Some(value) = output.and_then(|(key, _)| live.outputs.get(key)) {
        return Ok(value.clone());
    }
    let (region, account) = live.region().zip(live.account()).ok_or_else(unknown)?;
    let (partition, last) =
        (keelctl_aws::partition(region), name.rsplit('/').next().unwrap_or(name));
    let arn =
        |service: &str, rest: &str| format!("arn:{partition}:{service}:{region}:{account}:{rest}");
    Ok(match (resource.resource_type.as_str(), attribute) {
        ("AWS::S3::Bucket", "Arn") => format!("arn:{partition}:s3:::{name}"),
        ("AWS::DynamoDB::Table", "Arn") => arn("dynamodb", &format!("table/{name}")),
        ("AWS::Lambda::Function", "Arn") => arn("lambda", &format!("function:{name}")),
        ("AWS::Logs::LogGroup", "Arn") => arn("logs", &format!("log-group:{name}:*")),
        ("AWS::SQS::Queue", "Arn") => arn("sqs", last),
        ("AWS::SQS::Queue", "QueueName") => last.to_owned(),
        ("AWS::SQS::Queue", "QueueUrl")
        | ("AWS::SNS::Topic", "TopicArn")
        | ("AWS::EC2::SecurityGroup", "GroupId")
        | ("AWS::EC2::Subnet", "SubnetId")
        | ("AWS::EC2::VPC", "VpcId") => name.to_owned(),
        _ => return Err(unknown()),
    })
}
