//! TLS 1.2 and 1.3, through rustls.

use std::fmt::{self, Display};
use std::sync::{Arc, OnceLock};

use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::address::Place;
use crate::transport::failed;
use crate::{Socket, TransportError, Url};

/// Why certificates or a key cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TlsError(String);

fn bad(what: &str, cause: impl Display) -> TlsError {
    TlsError(format!("{what}: {cause}"))
}

/// Named, so that it does not matter which others the program links.
fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn without_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let what = "the certificates are not PEM";
    match CertificateDer::pem_slice_iter(without_mark(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(bad(what, "there is no BEGIN CERTIFICATE line")),
        found => found.map_err(|error| bad(what, error)),
    }
}

/// A server's certificate and key.
#[derive(Clone)]
pub struct ServerTls(TlsAcceptor);

impl ServerTls {
    /// Reads a certificate chain, the server's own first, and its private key.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, TlsError> {
        // The parser's own errors can quote the key.
        let key = PrivateKeyDer::from_pem_slice(without_mark(key))
            .map_err(|_| TlsError("the private key is not an unencrypted PEM key".into()))?;
        let chain = certificates(chain)?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let config =
            config.map_err(|error| bad("the certificate and the key do not serve", error))?;
        Ok(Self(Arc::new(config).into()))
    }

    /// Answers a client's handshake.
    pub async fn accept(&self, socket: Socket) -> Result<Socket, TransportError> {
        Ok(Box::new(self.0.accept(socket).await.map_err(failed)?))
    }
}

/// Whom a client trusts. The default is the system's roots, which are read when first needed.
#[derive(Clone, Default)]
pub struct ClientTls(Option<Arc<ClientConfig>>);

fn client_config(roots: RootCertStore) -> Arc<ClientConfig> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has the default versions");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
}

impl ClientTls {
    /// Trusts only these certificates.
    pub fn trusting_pem(roots: &[u8]) -> Result<Self, TlsError> {
        let mut store = RootCertStore::empty();
        for root in certificates(roots)? {
            store.add(root).map_err(|error| bad("a certificate cannot be trusted", error))?;
        }
        Ok(Self(Some(client_config(store))))
    }

    /// The same as rustls has it, for other protocols.
    #[doc(hidden)] // It would tie this API to one version of rustls.
    pub fn config(&self) -> Arc<ClientConfig> {
        static SYSTEM: OnceLock<Arc<ClientConfig>> = OnceLock::new();
        let system = || {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            client_config(store)
        };
        Arc::clone(self.0.as_ref().unwrap_or_else(|| SYSTEM.get_or_init(system)))
    }

    /// The server on a Unix socket must have a certificate for `localhost`.
    pub(crate) async fn connect(
        &self,
        url: &Url,
        socket: Socket,
    ) -> Result<Socket, TransportError> {
        let name = match &url.place {
            Place::Network { host, .. } => host.clone(),
            Place::File(_) => "localhost".to_owned(),
        };
        let name = ServerName::try_from(name).map_err(failed)?;
        let opened = TlsConnector::from(self.config()).connect(name, socket).await;
        let explain = |error: std::io::Error| match error.to_string() {
            cause if cause.contains("CaUsedAsEndEntity") => failed(
                "TLS failed: the server's certificate is a CA's; make it with basicConstraints=CA:FALSE",
            ),
            cause => failed(format_args!("TLS failed: {cause}")),
        };
        Ok(Box::new(opened.map_err(explain)?))
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ServerTls").finish_non_exhaustive()
    }
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ClientTls").finish_non_exhaustive()
    }
}
