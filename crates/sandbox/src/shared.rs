//! The world behind its one lock, as every connection shares it.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::BoxFuture;
use tokio::task::JoinSet;

use crate::clock::Time;
use crate::control::{Call, Calls};
use crate::kubernetes::Listener;
use crate::store::Store;
use crate::world::World;

/// Serves a cluster's Kubernetes port, given whether its control plane is a real one.
type ServeCluster = fn(Arc<Shared>, Listener, bool) -> BoxFuture<'static, ()>;

pub struct Shared {
    pub address: SocketAddr,
    state: Mutex<State>,
    serve_cluster: ServeCluster,
}

pub struct State {
    pub world: World,
    pub calls: Calls,
    store: Option<Store>,
    /// One task for each listener. `None` once stopped.
    pub tasks: Option<JoinSet<()>>,
    /// Whether this request changed something that replaying the last save would not bring back.
    pub unsaved: bool,
}

impl Shared {
    pub fn new(
        address: SocketAddr,
        world: World,
        store: Option<Store>,
        serve_cluster: ServeCluster,
    ) -> Arc<Self> {
        let (calls, tasks) = (Calls::default(), Some(JoinSet::new()));
        let state = Mutex::new(State { world, calls, store, tasks, unsaved: false });
        Arc::new(Self { address, state, serve_cluster })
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
    pub fn with_state<T>(self: &Arc<Self>, work: impl FnOnce(&mut State) -> T) -> Option<T> {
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
            state.tasks.as_mut()?.spawn((self.serve_cluster)(Arc::clone(self), listener, is_real));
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
    pub async fn delay(&self) {
        let latency = self.lock().world.faults.latency();
        if let Some(latency) = latency {
            tokio::time::sleep(latency).await;
        }
    }
}
