//! A cluster's port and certificates.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use base64::prelude::*;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::regions::Region;

#[derive(Serialize, Deserialize)]
pub struct Endpoint {
    port: u16,
    #[serde(flatten)]
    credentials: Credentials,
    /// Dropped with the cluster, which closes the port.
    #[serde(skip)]
    open: Option<oneshot::Sender<()>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub authority_pem: String,
    pub certificate_pem: String,
    pub key_pem: String,
}

/// Which cluster a port belongs to.
pub struct ClusterId {
    pub region: &'static Region,
    pub name: String,
}

/// A bound port, for the server to accept on until `closed` resolves.
pub struct Listener {
    pub socket: TcpListener,
    pub tls: TlsAcceptor,
    pub id: ClusterId,
    pub credentials: Credentials,
    pub closed: oneshot::Receiver<()>,
}

impl Endpoint {
    pub fn generate() -> io::Result<Endpoint> {
        Self::certify().map_err(io::Error::other)
    }

    fn certify() -> Result<Endpoint, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "kubernetes");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages =
            vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let authority_key = KeyPair::generate()?;
        let authority_pem = authority.self_signed(&authority_key)?.pem();

        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate_pem = server.signed_by(&key, &Issuer::new(authority, authority_key))?.pem();
        let credentials =
            Credentials { authority_pem, certificate_pem, key_pem: key.serialize_pem() };
        Ok(Endpoint { port: 0, credentials, open: None })
    }

    /// Binds the port that it had, so that kubeconfigs keep working, or else a free one.
    pub fn listen(&mut self, region: &'static Region, cluster: &str) -> io::Result<Listener> {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let socket = bind(self.port).or_else(|_| bind(0))?;
        socket.set_nonblocking(true)?;
        self.port = socket.local_addr()?.port();
        let credentials = self.credentials.clone();
        let certificate = CertificateDer::from_pem_slice(credentials.certificate_pem.as_bytes())
            .map_err(io::Error::other)?;
        let key = PrivateKeyDer::from_pem_slice(credentials.key_pem.as_bytes())
            .map_err(io::Error::other)?;
        let config =
            ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .and_then(|builder| {
                    builder.with_no_client_auth().with_single_cert(vec![certificate], key)
                })
                .map_err(io::Error::other)?;
        let (open, closed) = oneshot::channel();
        self.open = Some(open);
        let id = ClusterId { region, name: cluster.to_owned() };
        Ok(Listener { socket, tls: Arc::new(config).into(), id, credentials, closed })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// What a kubelet must know: the URL and the CA.
    pub fn address(&self) -> (String, String) {
        (self.url(), self.authority())
    }

    /// The CA certificate as kubeconfigs and EKS carry it.
    pub fn authority(&self) -> String {
        BASE64_STANDARD.encode(&self.credentials.authority_pem)
    }
}
