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
}

fn all<T: Serialize>(plan: &Plan, items: fn(&Section) -> &[T]) -> Value {
    let placed = plan.sections().iter().flat_map(|section| {
        items(section).iter().map(|item| InRegion { item, region: &section.target.region })
    });
    json!(placed.collect::<Vec<_>>())
}

pub fn render(plan: &Plan) -> Value {
    json!({
        "changes": all(plan, |section| &section.changes),
        "notices": all(plan, |section| &section.notices),
        "refusals": all(plan, |section| &section.refusals),
    })
}
