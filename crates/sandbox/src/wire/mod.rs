//! AWS's wire protocols: from an HTTP request to a service's action, and back.

pub mod http;
pub mod limits;
pub mod protocol;
mod query;
pub mod xml;

use serde_json::Value;

pub use self::http::{Request, Response, decode_path};
pub use self::protocol::{Protocol, Route};
use crate::control::Call;
use crate::error::ApiError;
use crate::faults::Effect;
use crate::fields::Fields;
use crate::regions::Region;
use crate::services::service::Service;
use crate::services::{SERVICES, sts};
use crate::world::World;

/// Answers one AWS request. There is no response if its reply is to be lost.
pub fn dispatch(world: &mut World, request: &Request) -> (Option<Response>, Option<Call>) {
    if world.faults.drops_calls {
        return (None, None);
    }
    let (service, region) = match route(request) {
        Ok(found) => found,
        Err((protocol, error)) => return (Some(protocol.encode_error(&error)), None),
    };
    let protocol = service.protocol;
    let (action, mut input) = match protocol.decode(request) {
        Ok(decoded) => decoded,
        Err(error) => return (Some(protocol.encode_error(&error)), None),
    };
    let region = sts::answering(region, &action, &mut input);
    let reads = ["Assume", "Describe", "Detect", "Get", "Head", "List", "Validate"];
    let write = !reads.iter().any(|verb| action.starts_with(verb));
    // Before the action runs, since it may delete the change set that names the stack.
    let target = target(world, region, &input, service);
    let now = world.clock.now;
    let effect = match world.faults.is_over_rate(region, (service.name, &action), write, now) {
        true => Some(Effect::Throttle),
        false => world.faults.affect_call(service.name, &action, &target, write),
    };
    let result = match effect.and_then(|effect| protocol.injected(effect, service.name, &action)) {
        Some(error) => Err(error),
        None => limits::check_request(service.name, &action, &input)
            .and_then(|()| (service.handle)(&mut world.region(region), &action, &input)),
    };
    if write {
        world.settle();
    }
    let response = match result {
        Ok(output) => protocol.encode(&action, output),
        Err(error) => protocol.encode_error(&error),
    };
    let call = Call {
        service: service.name,
        action,
        account: region.account,
        region: region.name,
        write,
        status: response.status,
        target,
        is_faulted: effect.is_some(),
        at_ms: world.clock.now.millis(),
    };
    ((!effect.is_some_and(Effect::loses_reply)).then_some(response), Some(call))
}

/// All services share a port, so the signature's scope is what tells them apart.
fn route(request: &Request) -> Result<(&'static Service, &'static Region), (Protocol, ApiError)> {
    let header = request.header("authorization").and_then(|h| h.split_once("Credential="));
    let credential = header.and_then(|(_, rest)| rest.split(',').next());
    let credential = credential.or_else(|| request.parameter("X-Amz-Credential")).unwrap_or("");
    let scope: Vec<&str> = credential.rsplit('/').collect();
    let [_, service, region, ..] = scope[..] else {
        let error =
            ApiError::new("MissingAuthenticationToken", "Request is missing Authentication Token");
        return Err((Protocol::Query, error.status(403)));
    };
    let Some(service) = SERVICES.iter().find(|known| known.name == service) else {
        let is_form = request.header("content-type").is_some_and(|t| t.contains("urlencoded"));
        let message = format!("The sandbox does not implement the service {service}");
        let protocol = if is_form { Protocol::Query } else { Protocol::Json };
        return Err((protocol, ApiError::new("InvalidAction", message)));
    };
    let Some(region) = Region::find(region) else {
        let message = format!("Credential should be scoped to a valid region, not '{region}'.");
        return Err((
            service.protocol,
            ApiError::new("SignatureDoesNotMatch", message).status(403),
        ));
    };
    let access_key = credential.split('/').next().unwrap_or_default();
    Ok((service, region.in_account(sts::account_of(access_key))))
}

fn target(world: &mut World, region: &'static Region, input: &Value, service: &Service) -> String {
    let named = match service.name {
        "eks" => input
            .text("clusterName")
            .or_else(|| input.text("name"))
            .or_else(|| input.text("resourceArn")),
        "autoscaling" => {
            input.text("AutoScalingGroupName").or_else(|| input["Tags"][0].text("ResourceId"))
        }
        _ => input.text("StackName").or_else(|| {
            let cx = world.region(region);
            Some(cx.cfn.change_sets.get(&input.text("ChangeSetName")?)?.stack_name.clone())
        }),
    };
    // In the ARN of a stack, a cluster, or a part of a cluster, the name follows the first slash.
    let named = named.unwrap_or_default();
    named.split('/').nth(1).unwrap_or(&named).chars().take(128).collect()
}
