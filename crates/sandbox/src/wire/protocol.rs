//! How each protocol names an action, carries its input and output, and reports an error.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Request, Response, decode_path, query, xml};
use crate::error::{ApiError, Result, refuse};
use crate::faults::Effect;
use crate::fields::{Fields, without_nulls};
use crate::regions::ACCOUNT;
use crate::services::s3;

/// A method, a path with `{labels}`, and the action that they stand for.
pub type Route = (&'static str, &'static str, &'static str);

#[derive(Clone, Copy)]
pub enum Protocol {
    Query,
    Ec2,
    Json,
    RestJson(&'static [&'static [Route]]),
    S3,
}

impl Protocol {
    pub fn decode(self, request: &Request) -> Result<(String, Value)> {
        match self {
            Protocol::Query | Protocol::Ec2 => {
                let form = form_urlencoded::parse(&request.body).into_owned();
                let input = query::parse(request.query.iter().cloned().chain(form))?;
                Ok((input.need("Action")?.chars().take(128).collect(), input))
            }
            Protocol::Json => {
                let target = request.header("x-amz-target").and_then(|t| t.rsplit('.').next());
                Ok((target.unwrap_or("").to_owned(), json_body(request)?))
            }
            Protocol::RestJson(routes) => decode_rest(routes, request),
            Protocol::S3 => s3::wire::decode(request),
        }
    }

    pub fn encode(self, action: &str, mut output: Value) -> Response {
        let id = Uuid::new_v4().to_string();
        let root = format!("{action}Response");
        let response = match self {
            Protocol::Query => {
                let mut body = json!({});
                body.set(&format!("{action}Result"), output);
                body.set("ResponseMetadata", json!({"RequestId": id}));
                Response::new(200, "text/xml", xml::document(&root, &body, Some("member")))
            }
            Protocol::Ec2 => {
                output.set("requestId", id.as_str());
                Response::new(200, "text/xml", xml::document(&root, &output, Some("item")))
            }
            Protocol::Json | Protocol::RestJson(_) => Response::json(200, &without_nulls(output)),
            Protocol::S3 => s3::wire::encode(&output),
        };
        response.header("x-amzn-requestid", &id)
    }

    pub fn encode_error(self, error: &ApiError) -> Response {
        let ApiError { status, code, message } = error;
        let id = Uuid::new_v4().to_string();
        let xml = |root, body| Response::new(*status, "text/xml", xml::document(root, &body, None));
        let response = match self {
            Protocol::Query => {
                let fault = if *status < 500 { "Sender" } else { "Receiver" };
                let error = json!({"Type": fault, "Code": code, "Message": message});
                xml("ErrorResponse", json!({"Error": error, "RequestId": id}))
            }
            Protocol::Ec2 => {
                let error = json!({"Code": code, "Message": message});
                xml("Response", json!({"Errors": {"Error": error}, "RequestID": id}))
            }
            Protocol::S3 => {
                xml("Error", json!({"Code": code, "Message": message, "RequestId": id}))
            }
            Protocol::Json | Protocol::RestJson(_) => {
                Response::json(*status, &json!({"__type": code, "message": message}))
                    .header("x-amzn-errortype", code)
            }
        };
        response.header("x-amzn-requestid", &id)
    }

    /// The error that stands for an injected fault. Each protocol has its own codes.
    pub fn injected(self, effect: Effect, service: &str, action: &str) -> Option<ApiError> {
        use Protocol::{Ec2, Json, Query, RestJson, S3};
        let (status, code) = match (effect, self) {
            (Effect::LostReply | Effect::CutOff, _) => return None,
            (Effect::Throttle, Query) => (400, "Throttling"),
            (Effect::Throttle, Ec2) => (503, "RequestLimitExceeded"),
            (Effect::Throttle, Json) => (400, "ThrottlingException"),
            (Effect::Throttle, RestJson(_)) => (429, "TooManyRequestsException"),
            (Effect::Throttle, S3) => (503, "SlowDown"),
            (Effect::ServerError, Query) => (500, "InternalFailure"),
            (Effect::ServerError, Ec2 | S3) => (500, "InternalError"),
            (Effect::ServerError, Json) => (500, "InternalServerError"),
            (Effect::ServerError, RestJson(_)) => (500, "ServerException"),
            (Effect::AccessDenied, Query | S3) => (403, "AccessDenied"),
            (Effect::AccessDenied, Ec2) => (403, "UnauthorizedOperation"),
            (Effect::AccessDenied, Json) => (400, "AccessDeniedException"),
            (Effect::AccessDenied, RestJson(_)) => (403, "AccessDeniedException"),
        };
        let message = match effect {
            Effect::Throttle => "Rate exceeded".to_owned(),
            Effect::AccessDenied => format!(
                "User: arn:aws:iam::{ACCOUNT}:user/sandbox is not authorized to perform: {service}:{action} because no identity-based policy allows the {service}:{action} action"
            ),
            _ => "We encountered an internal error. Please try again.".to_owned(),
        };
        Some(ApiError::new(code, message).status(status))
    }
}

fn json_body(request: &Request) -> Result<Value> {
    match serde_json::from_slice(&request.body) {
        Ok(body @ Value::Object(_)) => Ok(body),
        _ if request.body.is_empty() => Ok(json!({})),
        _ => refuse!("SerializationException", "The request body is not a JSON object"),
    }
}

/// Labels and query parameters join the body's members. A repeated parameter becomes a list.
fn decode_rest(routes: &[&[Route]], request: &Request) -> Result<(String, Value)> {
    let parts: Vec<&str> = request.path.split('/').collect();
    let fits = |pattern: &str| {
        pattern.split('/').count() == parts.len()
            && pattern
                .split('/')
                .zip(&parts)
                .all(|(want, got)| want.starts_with('{') || want == *got)
    };
    let route = routes
        .iter()
        .copied()
        .flatten()
        .find(|(method, pattern, _)| *method == request.method && fits(pattern));
    let Some((_, pattern, action)) = route else {
        return Err(ApiError::unknown_action(&format!("{} {}", request.method, request.path)));
    };
    let mut input = json_body(request)?;
    for (key, value) in &request.query {
        let all: Vec<_> = request.query.iter().filter(|(k, _)| k == key).map(|(_, v)| v).collect();
        input.set(key, if all.len() > 1 { json!(all) } else { json!(value) });
    }
    for (label, part) in pattern.split('/').zip(parts).filter(|(label, _)| label.starts_with('{')) {
        input.set(label.trim_matches(['{', '}']), decode_path(part));
    }
    Ok(((*action).to_owned(), input))
}
