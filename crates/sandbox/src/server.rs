//! Accepts connections, and passes each request to the world under one lock.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Body;
use axum::http;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::clock::Time;
use crate::control::{self, Call, Calls};
use crate::kubernetes::{self, Listener};
use crate::store::Store;
use crate::wire::{self, Request, Response};
use crate::world::World;

const LARGEST_BODY: usize = 64 << 20;

pub struct Server {
    pub address: SocketAddr,
    state: Mutex<State>,
}

struct State {
    world: World,
    calls: Calls,
    store: Option<Store>,
    /// One task for each listener. `None` once stopped.
    tasks: Option<JoinSet<()>>,
    /// Whether this request changed something that replaying the last save would not bring back.
    unsaved: bool,
}

impl Server {
    pub fn start(
        listener: TcpListener,
        address: SocketAddr,
        world: World,
        store: Option<Store>,
    ) -> Arc<Server> {
        let state = State { world, calls: Calls::default(), store, tasks: None, unsaved: false };
        let server = Arc::new(Server { address, state: Mutex::new(state) });
        let mut tasks = JoinSet::new();
        let this = Arc::clone(&server);
        tasks.spawn(accept(listener, move |stream| {
            let this = Arc::clone(&this);
            serve(stream, move |request| Arc::clone(&this).answer(request))
        }));
        server.lock().tasks = Some(tasks);
        // Faults are not saved, so whatever one held up in the last run is free to go on.
        server.with_state(|state| state.world.settle());
        server
    }

    /// Saves and unlocks the state. The listeners end when the returned tasks are dropped.
    pub fn stop(&self) -> (JoinSet<()>, io::Result<()>) {
        let mut state = self.lock();
        let saved = state.store.take().map_or(Ok(()), |store| store.save(&state.world));
        (state.tasks.take().unwrap_or_default(), saved)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on the present state of the world, unless the server has stopped.
    fn with_state<T>(self: &Arc<Self>, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        let state = &mut *self.lock();
        state.tasks.as_ref()?;
        if !state.world.faults.stops_time {
            state.world.advance(Time::wall());
        }
        let result = work(state);
        for listener in std::mem::take(&mut state.world.listeners) {
            // A cluster's keys and port are not reproducible.
            state.unsaved = true;
            let is_real = state.world.has_real_kubernetes;
            state.tasks.as_mut()?.spawn(Arc::clone(self).serve_cluster(listener, is_real));
        }
        if std::mem::take(&mut state.unsaved)
            && let Some(Err(error)) = state.store.as_ref().map(|store| store.save(&state.world))
        {
            tracing::warn!(%error, "cannot save the sandbox's state");
        }
        Some(result)
    }

    pub fn with_world<T>(self: &Arc<Self>, work: impl FnOnce(&mut World) -> T) -> Option<T> {
        self.with_state(|state| work(&mut state.world))
    }

    /// Logs a call that was answered outside the lock, given the time.
    pub fn record(self: &Arc<Self>, call: impl FnOnce(i64) -> Call) {
        self.with_state(|state| {
            let call = call(state.world.clock.now.millis());
            state.unsaved = call.write;
            state.calls.record(call);
        });
    }

    /// Waits out a `latency` fault.
    pub async fn travel(&self) {
        let latency = self.lock().world.faults.latency();
        if let Some(latency) = latency {
            tokio::time::sleep(latency).await;
        }
    }

    async fn answer(self: Arc<Self>, mut request: Request) -> Option<http::Response<Body>> {
        let inner =
            request.path.strip_prefix("/_sandbox/kubernetes/").and_then(|it| it.split_once('/'));
        if let Some((cluster, path)) = inner
            && let Some(site) = self.with_world(|world| world.site_of(cluster))?
        {
            request.path = format!("/{path}");
            return kubernetes::inside(self, Arc::new(site), request).await;
        }
        if !request.path.starts_with("/_sandbox/") {
            self.travel().await;
        }
        self.answer_aws(&request)?.into_http().ok()
    }

    fn answer_aws(self: &Arc<Self>, request: &Request) -> Option<Response> {
        self.with_state(|state| {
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

    fn serve_cluster(
        self: Arc<Self>,
        listener: Listener,
        is_real: bool,
    ) -> impl Future<Output = ()> + Send + 'static {
        let Listener { socket, tls, site, credentials, closed } = listener;
        let site = Arc::new(site);
        let control_plane =
            kubernetes::real::run(Arc::clone(&self), Arc::clone(&site), credentials);
        let connection = move |stream| {
            let (this, tls, site) = (Arc::clone(&self), tls.clone(), Arc::clone(&site));
            async move {
                let reachable =
                    this.with_state(|state| kubernetes::reachable(&mut state.world, &site));
                if reachable == Some(true)
                    && let Ok(stream) = tls.accept(stream).await
                {
                    let answer =
                        move |request| kubernetes::outside(this.clone(), site.clone(), request);
                    serve(stream, answer).await;
                }
            }
        };
        // Boxed, because this future's type would otherwise contain itself through `with_state`.
        Box::pin(async move {
            match TcpListener::from_std(socket) {
                Ok(listener) => tokio::select! {
                    () = accept(listener, connection) => {}
                    () = control_plane, if is_real => {}
                    _ = closed => {}
                },
                Err(error) => tracing::warn!(%error, "cannot serve a Kubernetes endpoint"),
            }
        }) as std::pin::Pin<Box<dyn Future<Output = ()> + Send>>
    }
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
