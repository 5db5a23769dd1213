//! A plan as JSON. Programs rely on this shape: keys may be added, never changed or removed.

use keelctl_plan::Section;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Plan;

#[derive(Serialize)]
struct InRegion<'a, T> {
    #[serde(flatten)]
    item: &'a T,
    region: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<&'a str>,
}

fn all<T: Serialize>(plan: &Plan, items: fn(&Section) -> &[T]) -> Value {
    let placed = plan.sections().iter().flat_map(|section| {
        let (region, environment) = (&section.target.region, section.environment.as_deref());
        items(section).iter().map(move |item| InRegion { item, region, environment })
    });
    json!(placed.collect::<Vec<_>>())
}

pub fn render(plan: &Plan) -> Value {
    let mut accounts = Vec::new();
    for Section { account, environment, .. } in plan.sections() {
        let entry = json!({"account": account, "environment": environment});
        accounts.extend((account.is_some() && !accounts.contains(&entry)).then_some(entry));
    }
    json!({
        "accounts": accounts,
        "changes": all(plan, |section| &section.changes),
        "notices": all(plan, |section| &section.notices),
        "refusals": all(plan, |section| &section.refusals),
    })
}
