//! Accepts connections, and passes each request to the world under one lock.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::control;
use crate::kubernetes::{self, Listener};
use crate::shared::Shared;
use crate::store::Store;
use crate::wire::{self, Request, Response};
use crate::world::World;

const LARGEST_BODY: usize = 64 << 20;

pub fn start(
    listener: TcpListener,
    address: SocketAddr,
    world: World,
    store: Option<Store>,
) -> Arc<Shared> {
    let server = Shared::new(address, world, store, serve_cluster);
    let this = Arc::clone(&server);
    let accepting = accept(listener, move |stream| {
        let this = Arc::clone(&this);
        serve(stream, move |request| answer(Arc::clone(&this), request))
    });
    server.with_state(|state| {
        // Faults are not saved, so whatever one held up in the last run is free to go on.
        state.world.settle();
        state.tasks.as_mut().map(|tasks| tasks.spawn(accepting))
    });
    server
}

async fn answer(server: Arc<Shared>, mut request: Request) -> Option<http::Response<Body>> {
    let inner =
        request.path.strip_prefix("/_sandbox/kubernetes/").and_then(|it| it.split_once('/'));
    if let Some((cluster, path)) = inner
        && let Some(id) = server.with_world(|world| world.find_cluster(cluster))?
    {
        request.path = format!("/{path}");
        return kubernetes::answer_trusted(server, Arc::new(id), request).await;
    }
    if !request.path.starts_with("/_sandbox/") {
        server.delay().await;
    }
    answer_aws(&server, &request)?.into_http().ok()
}

fn answer_aws(server: &Arc<Shared>, request: &Request) -> Option<Response> {
    server.with_state(|state| {
        if request.path.starts_with("/_sandbox/") {
            return Some(control::handle(&mut state.world, &mut state.calls, request));
        }
        let (response, call) = wire::dispatch(&mut state.world, request);
        if let Some(call) = call {
            state.unsaved = call.write;
            state.calls.record(call);
        }
        response
    })?
}

fn serve_cluster(server: Arc<Shared>, listener: Listener, is_real: bool) -> BoxFuture<'static, ()> {
    let Listener { socket, tls, id, credentials, closed } = listener;
    let id = Arc::new(id);
    let control_plane = kubernetes::real::run(Arc::clone(&server), Arc::clone(&id), credentials);
    let connection = move |stream| {
        let (this, tls, id) = (Arc::clone(&server), tls.clone(), Arc::clone(&id));
        async move {
            let reachable = this.with_state(|state| kubernetes::reachable(&mut state.world, &id));
            if reachable == Some(true)
                && let Ok(stream) = tls.accept(stream).await
            {
                let answer =
                    move |request| kubernetes::answer_client(this.clone(), id.clone(), request);
                serve(stream, answer).await;
            }
        }
    };
    Box::pin(async move {
        match TcpListener::from_std(socket) {
            Ok(listener) => tokio::select! {
                () = accept(listener, connection) => {}
                () = control_plane, if is_real => {}
                _ = closed => {}
            },
            Err(error) => tracing::warn!(%error, "cannot serve a Kubernetes endpoint"),
        }
    })
}

/// Runs until dropped, which also ends its connections.
async fn accept<F>(listener: TcpListener, connection: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // Nagle's algorithm would add 40 ms to replies, which is a long time here.
                stream.set_nodelay(true).ok();
                connections.spawn(connection(stream));
            }
            // Most likely out of file descriptors, until some connection ends.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Serves one connection. An answer of `None` drops it.
async fn serve<F: Future<Output = Option<http::Response<Body>>>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request) -> F + Clone,
) {
    let service = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
        let answer = answer.clone();
        async move {
            let (parts, body) = request.into_parts();
            let body = axum::body::to_bytes(Body::new(body), LARGEST_BODY).await;
            let request = Request::new(parts, body.map_err(io::Error::other)?);
            answer(request).await.ok_or(io::Error::from(io::ErrorKind::ConnectionAborted))
        }
    });
    let connection = hyper::server::conn::http1::Builder::new();
    if let Err(error) = connection.serve_connection(TokioIo::new(stream), service).await {
        tracing::trace!(%error, "a connection ended early");
    }
}
