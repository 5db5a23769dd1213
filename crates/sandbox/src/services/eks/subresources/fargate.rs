//! Fargate profiles. They run no pods, but add-ons that they select are healthy.

use serde_json::{Value, json};

use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::services::eks::checks::{check_name, check_role, check_tags};
use crate::services::eks::errors::{bad_parameter, from_ec2, not_found};
use crate::services::eks::listing::listing;
use crate::services::eks::state::{Cluster, Profile, Status};
use crate::world::Cx;

const CREATE_SECONDS: u32 = 130;
const DELETE_SECONDS: u32 = 130;

fn check_turn(cluster: &Cluster, verb: &str, name: &str) -> Result<()> {
    let mut others = cluster.subresources.profiles.iter();
    if let Some((other, it)) = others.find(|(_, it)| it.status != Status::Active) {
        refuse!(409 "ResourceInUseException", "Cannot {verb} Fargate Profile {name} because cluster {} currently has Fargate profile {other} in status {}", cluster.name, json!(it.status));
    }
    Ok(())
}

fn create(cx: &mut Cx, cluster: &mut Cluster, name: &str, input: &Value) -> Result<()> {
    check_name("Fargate profile", name, 100)?;
    if cluster.subresources.profiles.contains_key(name) {
        refuse!(409 "ResourceInUseException", "A Fargate Profile already exists with this name in this cluster.");
    }
    check_turn(cluster, "create", name)?;
    let (role, selectors) = (input.need("podExecutionRoleArn")?, input.list("selectors"));
    check_role(cx, &role, "eks-fargate-pods")?;
    if !(1..=5).contains(&selectors.len()) || selectors.iter().any(|it| !it.has("namespace")) {
        bad_parameter!("A Fargate Profile needs 1 to 5 selectors, each with a namespace");
    }
    let mut subnets = input.texts("subnets");
    if subnets.is_empty() {
        subnets
            .extend(cluster.config.subnet_ids.iter().filter(|id| !cx.ec2.is_public(id)).cloned());
    }
    for id in &subnets {
        if cx.ec2.subnets.get(id).map_err(from_ec2)?.vpc_id != cluster.vpc_id
            || cx.ec2.is_public(id)
        {
            bad_parameter!(
                "Subnet {id} provided in Fargate Profile is not a private subnet of the cluster's VPC"
            );
        }
    }
    let arn =
        cx.region.arn("eks", &format!("fargateprofile/{}/{name}/{}", cluster.name, cx.ids.uuid()));
    let fields = json!({
        "fargateProfileName": name, "fargateProfileArn": arn, "clusterName": cluster.name, "subnets": subnets,
        "podExecutionRoleArn": role, "selectors": selectors, "createdAt": cx.clock.now.epoch(),
    });
    let (tags, due) = (check_tags(input.tags("tags"))?, cx.clock.after(CREATE_SECONDS));
    cluster
        .subresources
        .profiles
        .insert(name.to_owned(), Profile { arn, tags, status: Status::Creating, fields, due });
    Ok(())
}

pub(super) fn handle(
    cx: &mut Cx,
    cluster: &mut Cluster,
    action: &str,
    input: &Value,
) -> Result<Value> {
    let name = input.text_or("fargateProfileName", "");
    let status = cluster.subresources.profiles.get(&name).map(|profile| profile.status);
    let starts_deletion =
        action == "DeleteFargateProfile" && status.is_some_and(|it| it != Status::Deleting);
    match action {
        "ListFargateProfiles" => {
            return listing("fargateProfileNames", cluster.subresources.profiles.keys(), input);
        }
        "CreateFargateProfile" => create(cx, cluster, &name, input)?,
        _ if starts_deletion => check_turn(cluster, "delete", &name)?,
        "DescribeFargateProfile" | "DeleteFargateProfile" => {}
        _ => return Err(ApiError::unknown_action(action)),
    }
    let profile = cluster.subresources.profiles.get_mut(&name);
    let profile =
        profile.ok_or_else(|| not_found(format!("No Fargate Profile found with name: {name}.")))?;
    if starts_deletion {
        (profile.status, profile.due) = (Status::Deleting, cx.clock.after(DELETE_SECONDS));
    }
    Ok(json!({"fargateProfile": profile.describe()}))
}

pub(super) fn tick(cx: &mut Cx, cluster: &mut Cluster) -> bool {
    let mut progress = false;
    cluster
        .subresources
        .profiles
        .retain(|_, it| it.status.settle(cx.clock.reached(it.due), &mut progress));
    progress
}
