//! A request's way to a cluster: reachability, its token, injected faults and the call log.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http;
use tokio::time::Instant;

use super::real::Upstream;
use super::store::status::failure;
use super::store::{self, Answer, Watch};
use super::{ClusterId, token};
use crate::control::Call;
use crate::faults::Effect;
use crate::services::eks::state::Cluster;
use crate::services::eks::subresources::access::admits_caller;
use crate::shared::Shared;
use crate::wire::{Request, Response};
use crate::world::World;

/// The world moves only when it is looked at, so a watch has to keep looking.
const WATCH_PAUSE: Duration = Duration::from_millis(50);

/// `None` drops the connection.
type Reply = Option<http::Response<Body>>;

/// Callers are outside the VPC, so an endpoint without public access is out of their reach.
pub fn reachable(world: &mut World, id: &ClusterId) -> bool {
    let cx = world.region(id.region);
    let open = |cluster: &Cluster| cluster.is_up() && cluster.config.public_access;
    !cx.faults.kubernetes_down() && cx.eks.cluster(&id.name).is_ok_and(open)
}

/// Answers a request that came to the cluster's own port.
pub async fn answer_client(server: Arc<Shared>, id: Arc<ClusterId>, request: Request) -> Reply {
    let action: String = format!("{} {}", request.method, request.path).chars().take(256).collect();
    let address = server.address;
    server.delay().await;
    let (refusal, effect) = server.with_world(|world| {
        reachable(world, &id).then(|| authorize(world, &id, address, &request, &action))
    })??;
    let write = request.method != "GET" && request.parameter("dryRun").is_none();
    let reply = match refusal {
        Some(refusal) => refusal.into_http().ok()?,
        None => answer_trusted(server.clone(), id.clone(), request).await?,
    };
    server.record(|at_ms| Call {
        service: "kubernetes",
        action,
        account: id.region.account,
        region: id.region.name,
        write,
        status: reply.status().as_u16(),
        target: id.name.clone(),
        is_faulted: effect.is_some(),
        at_ms,
    });
    (!effect.is_some_and(Effect::loses_reply)).then_some(reply)
}

fn authorize(
    world: &mut World,
    id: &ClusterId,
    sandbox: SocketAddr,
    request: &Request,
    action: &str,
) -> (Option<Response>, Option<Effect>) {
    let bearer = request.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
    let now = world.clock.now.timestamp();
    if let Err(problem) = token::check(bearer.unwrap_or(""), id, sandbox, now) {
        tracing::debug!(problem, "refused a Kubernetes token");
        return (Some(failure(401, "Unauthorized", "Unauthorized")), None);
    }
    let cx = world.region(id.region);
    // eksctl reads these of a cluster that gives its creator no access.
    let depth = request.path.trim_matches('/').split('/').count();
    let is_discovery = depth <= if request.path.starts_with("/apis") { 3 } else { 2 };
    if !is_discovery && !cx.eks.cluster(&id.name).is_ok_and(|cluster| admits_caller(&cx, cluster)) {
        return (Some(failure(401, "Unauthorized", "Unauthorized")), None);
    }
    let write = request.method != "GET";
    let effect = world.faults.affect_call("kubernetes", action, &id.name, write);
    let refusal = effect.and_then(|effect| match effect {
        Effect::Throttle => {
            let message = "Too many requests, please try again later.";
            Some(failure(429, "TooManyRequests", message).header("retry-after", "1"))
        }
        Effect::ServerError => Some(failure(500, "InternalError", "etcdserver: leader changed")),
        Effect::AccessDenied => {
            Some(failure(403, "Forbidden", &format!("User \"sandbox\" cannot {action}")))
        }
        Effect::LostReply | Effect::CutOff => None,
    });
    (refusal, effect)
}

enum Route {
    Own(Answer),
    Real(Upstream),
}

/// Answers a request that needs no token.
pub async fn answer_trusted(server: Arc<Shared>, id: Arc<ClusterId>, request: Request) -> Reply {
    let route = server.with_world(|world| {
        let cx = world.region(id.region);
        let minor = cx.eks.cluster(&id.name).ok()?.minor;
        let api = cx.apis.get_mut(&id.name)?;
        let unavailable =
            |why: &str| Route::Own(Answer::Whole(failure(503, "ServiceUnavailable", why)));
        let route = match &api.real {
            Some(Ok(upstream)) => Route::Real(upstream.clone()),
            Some(Err(problem)) => unavailable(problem),
            None if cx.has_real_kubernetes => unavailable("the API server is still starting"),
            None => Route::Own(store::answer(&mut api.store, minor, cx.clock.now, &request)),
        };
        if request.method != "GET" {
            world.settle();
        }
        Some(route)
    })??;
    match route {
        Route::Own(Answer::Whole(response)) => response.into_http().ok(),
        Route::Own(Answer::Stream(watch)) => stream(server, id, watch),
        Route::Real(upstream) => upstream.forward(&request).await,
    }
}

fn stream(server: Arc<Shared>, id: Arc<ClusterId>, watch: Watch) -> Reply {
    let end = Instant::now() + Duration::from_secs(watch.timeout_seconds.unwrap_or(3600).min(3600));
    let lines = futures::stream::unfold(watch, move |mut watch| {
        let (server, id) = (server.clone(), id.clone());
        async move {
            while !watch.is_over && Instant::now() < end {
                let news = server.with_world(|world| {
                    let is_reachable = reachable(world, &id);
                    let api = world.region(id.region).apis.get(&id.name);
                    api.filter(|_| is_reachable).map(|api| watch.news(&api.store))
                })??;
                if !news.is_empty() {
                    return Some((Ok::<_, Infallible>(news), watch));
                }
                tokio::time::sleep(WATCH_PAUSE).await;
            }
            None
        }
    });
    let reply = http::Response::builder().header("content-type", "application/json");
    reply.body(Body::from_stream(lines)).ok()
}
