//! Karpenter's chart, for a `ClusterConfig` that has the section. Its release is where eksctl puts it.

use keelctl_eks::KarpenterChart;
use keelctl_nodes::ApiError;
use keelctl_plan::{Draft, Failure, word};
use serde_json::{Value, json};

use crate::cluster::{ClusterId, Origin, Placement};
use crate::fields::merge;
use crate::helm::chart::{Chart, is_same_version, version_numbers};
use crate::helm::record::Status;
use crate::hosts::Hosts;
use crate::kube::Kube;
use crate::object::controller_of;
use crate::op::Op;
use crate::release::observe::Observed;
use crate::release::wanted::Wanted;

const REFERENCE: &str = "oci://public.ecr.aws/karpenter/karpenter";

pub enum Course {
    /// Change nothing, with a remark if one is due.
    Leave(Option<String>),
    Converge(Box<Wanted>),
}

pub fn placement(cluster: ClusterId) -> Placement {
    let placement = Placement::new(cluster, KarpenterChart::NAME, KarpenterChart::NAME);
    Placement { origin: Origin::Section, ..placement }
}

/// Its Deployments, in any namespace and however they were installed.
pub async fn controllers(kube: &Kube) -> Result<Vec<Value>, ApiError> {
    kube.list(("apps", "Deployment"), "", KarpenterChart::SELECTOR).await
}

/// Whether its release is the cluster's own business: the files have the section, or had it.
pub async fn goes_with_cluster(
    hosts: &Hosts,
    config: &keelctl_eks::Cluster,
) -> Result<bool, Failure> {
    if hosts.files().has_own_karpenter(&ClusterId::of_eks(config)) {
        return Ok(false);
    }
    Ok(KarpenterChart::is_in(config)
        || KarpenterChart::has_stack(&hosts.regions.get(config.region()).await, config).await?)
}

/// What the section says, if `placement` is where its chart goes.
pub async fn section_for(
    hosts: &Hosts,
    placement: &Placement,
) -> Result<Option<KarpenterChart>, Failure> {
    let (files, is_it) =
        (hosts.files(), [&placement.namespace, &placement.name] == [KarpenterChart::NAME; 2]);
    let Some(config) = files.config_of(&placement.cluster).filter(|_| is_it) else {
        return Ok(None);
    };
    KarpenterChart::read(&hosts.regions.get(config.region()).await, config).await
}

/// Puts the section's values under those of a `HelmRelease` that takes the chart's place.
pub fn underlay(
    draft: &mut Draft<Op>,
    wanted: &mut Wanted,
    section: &KarpenterChart,
    kube: Option<&Kube>,
) {
    let mut section = section.clone();
    if let Chart::Remote { version: Some(version), .. } = &wanted.chart {
        if !is_same_version(version, &section.version) {
            let message = format!(
                "its own version counts, and not `karpenter.version`, which is {}",
                section.version
            );
            draft.notice(&wanted.address(), message);
        }
        section.version.clone_from(version);
    }
    let mut values = section.values(kube.map(|it| it.host.endpoint()));
    merge(&mut values, wanted.values.take());
    wanted.values = values;
}

/// What becomes of the chart. The section once said nothing of it, so a cluster that has had the
/// section all along changes only if asked to.
pub fn course(
    (section, endpoint): (&KarpenterChart, Option<&str>),
    placement: Placement,
    (seen, controllers): (&Observed, &[Value]),
    adopt: bool,
) -> Course {
    let leave = |remark: String| Course::Leave(Some(remark));
    if let Some(controller) = seen.controller().or(controllers.iter().find_map(controller_of)) {
        return leave(format!("{controller} manages Karpenter; left alone"));
    }
    let mut values = json!({});
    match (seen.installed(), controllers) {
        (None, [other, ..]) => {
            let namespace = other["metadata"]["namespace"].as_str().unwrap_or_default();
            return leave(format!(
                "Karpenter was installed in another way, in {namespace}; left alone"
            ));
        }
        (None, []) if !section.is_intended && !adopt => {
            return leave("not installed; left alone (--adopt installs it)".to_owned());
        }
        (None, []) => {}
        (Some(history), _) => {
            let (latest, current) = (&history.latest, history.current());
            let is_same = is_same_version(&current.version, &section.version);
            let is_older = version_numbers(&current.version) < version_numbers(&section.version);
            match (history.is_ours, latest.status) {
                (true, _) => {}
                (false, Status::Deployed) if is_same => return Course::Leave(None),
                _ if adopt || is_older => {}
                (false, status) => {
                    let (version, status) = (&current.version, word(status));
                    return leave(format!(
                        "is {status} at {version}; left alone (--adopt makes it {})",
                        section.version
                    ));
                }
            }
            values = current.values.clone();
            section.remove_own(&mut values);
        }
    }
    merge(&mut values, section.values(endpoint));
    let chart =
        Chart::Remote { reference: REFERENCE.to_owned(), repo: None, version: Some(section.tag()) };
    Course::Converge(Wanted { placement, chart, values, secrets: Vec::new() }.into())
}
