//! What a group launches, and where.

use serde_json::Value;

use super::state::{Group, Template};
use crate::error::{ApiError, Result, invalid};
use crate::fields::{Fields, Tags};
use crate::services::ec2::catalogue::{self, InstanceType};
use crate::services::ec2::instances::{self, Order};
use crate::world::Cx;

/// The tags that name a node group, by which faults know it too.
const NAME_TAGS: [&str; 2] = ["eks:nodegroup-name", "alpha.eksctl.io/nodegroup-name"];

fn unusable(error: ApiError) -> ApiError {
    ApiError::validation(format!(
        "You must use a valid fully-formed launch template. {}",
        error.message
    ))
}

pub fn resolve(cx: &Cx, named: &Value) -> Result<Template> {
    let (id, name) = (named.text("LaunchTemplateId"), named.text("LaunchTemplateName"));
    if id.is_some() == name.is_some() {
        invalid!("Valid requests must contain either launchTemplateId or LaunchTemplateName");
    }
    let (id, template) = cx.ec2.launch_template(id, name).map_err(unusable)?;
    let version = named.text_or("Version", "$Default");
    Ok(Template { id, name: template.launch_template_name.clone(), version })
}

/// The group's launch template with its version as a number, and that version's data.
pub fn current(cx: &Cx, group: &Group) -> Result<(Template, Value)> {
    if let Some(managed) = &group.managed {
        return Ok((group.template.clone(), managed.data.clone()));
    }
    let template = cx.ec2.launch_templates.get(&group.template.id)?;
    let (number, version) = template.version(&group.template.version)?;
    let numbered = Template { version: number.to_string(), ..group.template.clone() };
    Ok((numbered, version.launch_template_data.clone()))
}

pub fn types(group: &Group, data: &Value) -> Result<Vec<InstanceType>> {
    if let Some(types) = group.mixed.as_ref().and_then(|mixed| mixed.types()) {
        return Ok(types);
    }
    match data.text("InstanceType").map(|name| (catalogue::find(&name), name)) {
        Some((Some(kind), _)) => Ok(vec![kind]),
        Some((None, name)) => invalid!("The specified instance type {name} is not valid"),
        None => invalid!("The request must contain the parameter InstanceType"),
    }
}

/// Auto Scaling tries a launch for show whenever it is given a template.
pub fn check(cx: &Cx, group: &Group) -> Result<()> {
    let (_, data) = current(cx, group).map_err(unusable)?;
    types(group, &data).map_err(unusable)?;
    if group.mixed.is_some() && data["InstanceMarketOptions"]["MarketType"] == "spot" {
        invalid!(
            "Incompatible launch template: You cannot use a launch template that is set to request Spot Instances (InstanceMarketOptions) when you configure an Auto Scaling group with a mixed instances policy."
        );
    }
    let subnet = group.subnets.first().map_or("", String::as_str);
    instances::check(cx, &data, subnet).map(drop).map_err(unusable)
}

/// Launches one instance into the emptiest subnet that offers one of the group's types.
pub fn instance(cx: &mut Cx, group: &Group) -> Result<(String, Template)> {
    let (template, data) = current(cx, group)?;
    let types = types(group, &data)?;
    let running: Vec<_> =
        group.active().filter_map(|it| cx.ec2.instances.get(&it.id).ok()).collect();
    let places = group.subnets.iter().filter_map(|id| {
        let zone = &cx.ec2.subnets.get(id).ok()?.availability_zone_id;
        Some((id, types.iter().find(|kind| kind.offered_in(zone))?.name()))
    });
    let crowd = |id: &String| running.iter().filter(|it| it.subnet_id == *id).count();
    let Some((subnet_id, instance_type)) = places.min_by_key(|(id, _)| crowd(id)) else {
        invalid!(
            "Your requested instance type is not supported in your requested Availability Zone."
        );
    };
    let on_demand = running.iter().filter(|it| !it.spot).count();
    let spot = group
        .mixed
        .as_ref()
        .is_some_and(|it| it.next_is_spot(on_demand as i64, running.len() as i64));
    let passed_on = group.tags.iter().filter(|(_, tag)| tag.propagates);
    let mut tags: Tags = passed_on.map(|(key, tag)| (key.clone(), tag.value.clone())).collect();
    tags.insert("aws:autoscaling:groupName".to_owned(), group.name.clone());
    let names = NAME_TAGS.iter().filter_map(|key| Some(group.tags.get(*key)?.value.clone()));
    let order = Order {
        template: (&data, &template.id, &template.version),
        instance_type: &instance_type,
        subnet_id,
        spot,
        tags,
        group_names: [group.name.clone()].into_iter().chain(names).collect(),
    };
    let id = instances::launch(cx, order)?;
    if let Some(managed) = group.managed.clone() {
        let instance = cx.ec2.instances.get_mut(&id)?;
        instance.kubelet = managed.kubelet.or(instance.kubelet.take());
        (instance.role, instance.kubernetes_version) =
            (Some(managed.role), managed.kubernetes_version);
    }
    Ok((id, template))
}
