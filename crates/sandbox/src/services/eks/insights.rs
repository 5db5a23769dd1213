//! Upgrade insights. There are only those that a test has asked for, and each is about a version
//! still to come. As on AWS, one does not notice that its cause has gone until it is refreshed.

use serde_json::{Value, json};

use super::errors::not_found;
use super::state::Cluster;
use super::versions;
use crate::error::Result;
use crate::faults::Insight;
use crate::fields::Fields;
use crate::world::Cx;

const REFRESH_SECONDS: u32 = 60;

/// The versions of its add-on that fit its Kubernetes version.
fn fitting(insight: &Insight) -> Vec<&'static str> {
    let minor = versions::minor(&insight.version).unwrap_or_default();
    let offers = versions::ADDONS.iter().filter(|it| insight.addon.as_deref() == Some(it.name));
    let builds = offers.flat_map(|offer| offer.builds);
    builds.filter(|(_, fits, _)| fits.contains(&minor)).map(|(version, ..)| *version).collect()
}

fn summary(cx: &Cx, cluster: &Cluster, index: usize, insight: &Insight) -> Value {
    let seen = cluster.subresources.refresh.as_ref().filter(|(due, _)| cx.clock.reached(*due));
    let version = seen.zip(insight.addon.as_ref()).and_then(|((_, seen), name)| seen.get(name));
    let is_mended = version.is_some_and(|it| fitting(insight).contains(&it.as_str()));
    let status = if is_mended { "PASSING" } else { &insight.status };
    json!({
        "id": index.to_string(), "name": insight.name, "category": "UPGRADE_READINESS",
        "kubernetesVersion": insight.version, "insightStatus": {"status": status, "reason": insight.reason},
    })
}

pub fn list(cx: &Cx, cluster: &Cluster, input: &Value) -> Vec<Value> {
    let passes = |key: &str, value: &Value| {
        let asked = input["filter"].list(key);
        asked.is_empty() || asked.contains(value)
    };
    let all = cx.faults.insights().enumerate();
    let ahead = all.filter(|(_, it)| versions::minor(&it.version) > Some(cluster.minor));
    let rows = ahead.map(|(index, it)| summary(cx, cluster, index, it));
    rows.filter(|row| {
        passes("categories", &row["category"])
            && passes("kubernetesVersions", &row["kubernetesVersion"])
            && passes("statuses", &row["insightStatus"]["status"])
    })
    .collect()
}

pub fn describe(cx: &Cx, cluster: &Cluster, id: &str) -> Result<Value> {
    let found = cx.faults.insights().enumerate().find(|(index, _)| index.to_string() == id);
    let (index, insight) =
        found.ok_or_else(|| not_found(format!("No insight found for ID: {id}")))?;
    let mut row = summary(cx, cluster, index, insight);
    if let Some(name) = &insight.addon {
        let details = json!([{"name": name, "compatibleVersions": fitting(insight)}]);
        row.set("categorySpecificSummary", json!({"addonCompatibilityDetails": details}));
    }
    Ok(json!({"insight": row}))
}

pub fn refresh(cx: &mut Cx, cluster: &mut Cluster) -> Value {
    let addons = cluster.addons.iter();
    let seen = addons.filter_map(|(name, it)| Some((name.clone(), it.settings.version.clone()?)));
    cluster.subresources.refresh = Some((cx.clock.after(REFRESH_SECONDS), seen.collect()));
    json!({"status": "IN_PROGRESS"})
}

pub fn describe_refresh(cx: &Cx, cluster: &Cluster) -> Result<Value> {
    let refresh = cluster.subresources.refresh.as_ref();
    let (due, _) = refresh.ok_or_else(|| not_found("No refresh has been started".to_owned()))?;
    Ok(json!({"status": if cx.clock.reached(*due) { "COMPLETED" } else { "IN_PROGRESS" }}))
}
