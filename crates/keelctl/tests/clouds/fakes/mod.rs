//! Loopback stand-ins for the clouds' APIs, as much of each as its provider calls.

pub mod arm;
pub mod garden;
pub mod google;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
}

/// A service's state, and how it answers.
pub trait Service: Send + 'static {
    fn answer(&mut self, call: &Call) -> Response;
}

pub fn reply(code: u16, body: Value) -> Response {
    (StatusCode::from_u16(code).unwrap(), axum::Json(body)).into_response()
}

pub struct Fake<S> {
    pub address: SocketAddr,
    service: Arc<Mutex<S>>,
}

impl<S: Service> Fake<S> {
    /// Serves HTTP, or HTTPS with this certificate.
    pub fn serve(tls: Option<&Certificate>, service: impl FnOnce(SocketAddr) -> S) -> Self {
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = socket.local_addr().unwrap();
        let service = Arc::new(Mutex::new(service(address)));
        let shared = service.clone();
        let router =
            axum::Router::new().fallback(move |method, uri, headers, body: Bytes| async move {
                let body = serde_json::from_slice(&body).unwrap_or_default();
                shared.lock().unwrap().answer(&Call { method, uri, headers, body })
            });
        match tls {
            Some(it) => {
                RUNTIME.spawn(axum::serve(Tls(socket, it.acceptor.clone()), router).into_future())
            }
            None => RUNTIME.spawn(axum::serve(socket, router).into_future()),
        };
        Self { address, service }
    }

    pub fn get(&self) -> MutexGuard<'_, S> {
        self.service.lock().unwrap()
    }
}

/// A self-signed certificate for 127.0.0.1.
pub struct Certificate {
    pub pem: String,
    acceptor: TlsAcceptor,
}

impl Certificate {
    pub fn generate() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        let config =
            ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(vec![made.cert.der().clone()], key)
                .unwrap();
        Self { pem: made.cert.pem(), acceptor: Arc::new(config).into() }
    }
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = tokio_rustls::server::TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
