//! Whether disruption budgets let a pod be evicted.

use serde_json::{Value, json};

use super::Store;
use super::selector::picks;
use super::status::{failure, status};
use crate::fields::Fields;
use crate::wire::Response;

/// The refusal, if there is one. Only a budget's status counts, and nothing here computes that.
pub fn refusal(store: &Store, pod: &Value) -> Option<Response> {
    if pod["status"]["phase"] != "Running" || pod["metadata"].has("deletionTimestamp") {
        return None;
    }
    let mut budgets = store.all("poddisruptionbudgets").filter(|budget| {
        budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
            && picks(&budget["spec"]["selector"], pod)
    });
    let budget = budgets.next()?;
    if budgets.next().is_some() {
        let message = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
        return Some(failure(500, "", message));
    }
    let number = |name| budget["status"].int(name).unwrap_or(0);
    if number("disruptionsAllowed") > 0 {
        return None;
    }
    let cause = format!(
        "The disruption budget {} needs {} healthy pods and has {} currently",
        budget["metadata"].text_or("name", ""),
        number("desiredHealthy"),
        number("currentHealthy")
    );
    let message = "Cannot evict pod as it would violate the pod's disruption budget.";
    let mut body = status(429, "TooManyRequests", message);
    body.set("details", json!({"causes": [{"reason": "DisruptionBudget", "message": cause}]}));
    Some(Response::json(429, &body))
}
