//! Add-ons.

use serde_json::Value;

use super::checks::check_tags;
use super::state::{Addon, AddonSettings, Change, Cluster, Status, Target};
use super::{addon_software as software, nodes, versions};
use crate::error::{Result, refuse};
use crate::fields::Fields;
use crate::world::Cx;

const CREATE_SECONDS: u32 = 20;
const UPDATE_SECONDS: u32 = 40;
const DELETE_SECONDS: u32 = 15;
/// These run as Deployments, and so are unhealthy until some node takes their pods.
const NEED_A_NODE: [&str; 4] =
    ["coredns", "metrics-server", "aws-ebs-csi-driver", "aws-efs-csi-driver"];

pub fn create(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<String> {
    let name = input.need("addonName")?;
    cluster.check_up()?;
    if cluster.addons.contains_key(&name) {
        refuse!(409 "ResourceInUseException", "Addon already exists.");
    }
    let settings = AddonSettings::default().with(&name, cluster.minor, input)?;
    let tags = check_tags(input.tags("tags"))?;
    let arn = cx.region.arn("eks", &format!("addon/{}/{name}/{}", cluster.name, cx.ids.uuid()));
    let namespace = input["namespaceConfig"].text_or("namespace", versions::usual_namespace(&name));
    software::set_identities(cx, cluster, (&name, &arn, &namespace), input)?;
    let overwrites = input["resolveConflicts"] == "OVERWRITE";
    let addon = Addon {
        settings,
        arn,
        name: name.clone(),
        status: Status::Creating,
        tags,
        modified: cx.clock.now,
        created: cx.clock.now,
        due: cx.clock.after(CREATE_SECONDS),
        conflict: software::install(cx, &cluster.name, (&name, &namespace), overwrites),
        began_on_fargate: software::fits_fargate(cluster, &name, &namespace),
        namespace: Some(namespace),
    };
    cluster.addons.insert(name.clone(), addon);
    Ok(name)
}

pub fn update(cx: &mut Cx, cluster: &mut Cluster, name: &str, input: &Value) -> Result<Value> {
    cluster.check_idle(&Target::Addon(name.to_owned()))?;
    let minor = cluster.minor;
    let addon = cluster.addon(name)?;
    if !matches!(addon.status, Status::Active | Status::Degraded) {
        refuse!(409 "ResourceInUseException", "Addon {name} cannot be updated in its current state");
    }
    let settings = addon.settings.with(name, minor, input)?;
    let (arn, namespace) = (addon.arn.clone(), addon.namespace().to_owned());
    software::set_identities(cx, cluster, (name, &arn, &namespace), input)?;
    cluster.addon(name)?.status = Status::Updating;
    let params = [
        ("AddonVersion", settings.version.clone().unwrap_or_default()),
        ("ResolveConflicts", input.text_or("resolveConflicts", "NONE")),
    ];
    Ok(cluster.start_update(
        cx,
        "AddonUpdate",
        UPDATE_SECONDS,
        Change::Addon(name.to_owned(), settings),
        &params,
    ))
}

/// With `preserve` the software stays in the cluster, no longer managed.
pub fn delete(cx: &mut Cx, cluster: &mut Cluster, name: &str, preserve: bool) -> Result<()> {
    let addon = cluster.addon(name)?;
    if addon.status != Status::Deleting {
        (addon.status, addon.due) = (Status::Deleting, cx.clock.after(DELETE_SECONDS));
    }
    if !preserve {
        let namespace = addon.namespace.clone().unwrap_or(versions::usual_namespace(name).into());
        software::uninstall(cx, &cluster.name, (name, &namespace));
    }
    if name == "vpc-cni" {
        cluster.self_managed_addons = preserve;
    }
    Ok(())
}

pub fn tick(cx: &mut Cx, cluster: &mut Cluster) -> bool {
    let launches_nodes = cluster.config.inert["computeConfig"].is("enabled");
    let has_room = !cluster.addons.is_empty() && (launches_nodes || nodes::has_room(cx, cluster));
    let mut addons = std::mem::take(&mut cluster.addons);
    let mut progress = false;
    addons.retain(|name, addon| {
        let before = addon.status;
        if !cx.clock.reached(addon.due) || matches!(before, Status::Updating | Status::CreateFailed)
        {
            return true;
        }
        if before == Status::Deleting {
            cluster.subresources.associations.retain(|_, it| !it.is_of(&addon.arn));
            progress = true;
            return false;
        }
        let is_dns = name == "coredns";
        let is_on_fargate = software::fits_fargate(cluster, name, addon.namespace())
            && (addon.began_on_fargate || (is_dns && software::was_dns_moved(cx, &cluster.name)));
        addon.status = match addon.conflict {
            Some(_) => Status::CreateFailed,
            None if has_room || is_on_fargate || !NEED_A_NODE.contains(&name.as_str()) => {
                Status::Active
            }
            None => Status::Degraded,
        };
        if is_dns && addon.status != before {
            software::report_dns(cx, &cluster.name, addon.status == Status::Active);
        }
        progress |= addon.status != before;
        true
    });
    cluster.addons = addons;
    progress
}
