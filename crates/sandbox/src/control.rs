//! `/_sandbox`: what tests use to look inside, and to break things.

use std::collections::VecDeque;

use serde::Serialize;
use serde_json::{Value, json};

use crate::faults::Faults;
use crate::fields::without_nulls;
use crate::wire::{Request, Response};
use crate::world::World;

const MOST_CALLS: usize = 100_000;

/// A request as the log keeps it: never with parameter values, which may be secret.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub service: &'static str,
    pub action: String,
    pub account: &'static str,
    pub region: &'static str,
    pub write: bool,
    /// 0 if the connection was dropped before any work was done.
    pub status: u16,
    pub target: String,
    /// Whether a `call` or `rate` fault struck it.
    pub is_faulted: bool,
    pub at_ms: i64,
}

#[derive(Default)]
pub struct Calls(VecDeque<Call>);

impl Calls {
    pub fn record(&mut self, call: Call) {
        tracing::trace!(call.service, call.action, call.target, call.status);
        if self.0.len() == MOST_CALLS {
            self.0.pop_front();
        }
        self.0.push_back(call);
    }
}

pub fn handle(world: &mut World, calls: &mut Calls, request: &Request) -> Response {
    let refusal = |status, message: String| Response::json(status, &json!({"error": message}));
    match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/_sandbox/calls") => return Response::json(200, &json!(calls.0)),
        ("GET", "/_sandbox/resources") => return Response::json(200, &resources(world)),
        ("DELETE", "/_sandbox/calls") => calls.0.clear(),
        ("DELETE", "/_sandbox/faults") => world.faults = Faults::default(),
        ("POST", "/_sandbox/reconnect") => world.faults.drops_calls = false,
        ("POST", "/_sandbox/local-issuers") => world.iam.has_local_issuers = true,
        ("POST", "/_sandbox/durations") => match serde_json::from_slice(&request.body) {
            Ok(variation) => world.clock.variation = Some(variation),
            Err(error) => return refusal(400, error.to_string()),
        },
        ("POST", "/_sandbox/faults") => {
            let fault = serde_json::from_slice(&request.body).map_err(|error| error.to_string());
            if let Err(problem) = fault.and_then(|fault| Ok(world.faults.add(fault)?)) {
                return refusal(400, problem);
            }
        }
        (method, path) => return refusal(404, format!("there is no {method} {path}")),
    }
    world.settle();
    Response::json(200, &json!({}))
}

fn resources(world: &mut World) -> Value {
    let items = world.inventory().into_iter().map(|(region, item)| {
        let properties = without_nulls(item.properties);
        json!({"account": region.account, "region": region.name, "type": item.kind, "id": item.id, "properties": properties})
    });
    items.collect()
}
