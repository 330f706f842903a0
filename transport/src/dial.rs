//! Opening whichever carrier an address names.

use syncline_wire::DEFAULT_MAX_FRAME_BYTES;

use crate::framed::Framed;
use crate::transport::failed;
use crate::websocket::WebSocket;
use crate::{AnyTransport, Socket, TransportError, Url, socket};

/// How to dial.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dialer {
    /// The largest frame to take. Default: 16 MiB.
    pub max_frame_bytes: usize,
    /// Whom to trust on an address with TLS.
    #[cfg(feature = "tls")]
    pub tls: crate::tls::ClientTls,
}

impl Default for Dialer {
    fn default() -> Self {
        Self {
            max_frame_bytes: DEFAULT_MAX_FRAME_BYTES,
            #[cfg(feature = "tls")]
            tls: Default::default(),
        }
    }
}

impl Dialer {
    /// Opens a link.
    pub async fn connect(&self, url: &Url) -> Result<AnyTransport, TransportError> {
        let socket = self.socket(url).await?;
        Ok(match url.is_websocket() {
            true => AnyTransport::new(WebSocket::open(socket, url, self.max_frame_bytes).await?),
            false => AnyTransport::new(Framed::new(socket, self.max_frame_bytes)),
        })
    }

    /// Opens only the byte stream, with TLS if the address asks for it.
    pub async fn socket(&self, url: &Url) -> Result<Socket, TransportError> {
        let socket = socket::connect(url).await.map_err(failed)?;
        match url.is_secure() {
            false => Ok(socket),
            #[cfg(feature = "tls")]
            true => self.tls.connect(url, socket).await,
            #[cfg(not(feature = "tls"))]
            true => Err(TransportError::BadAddress {
                address: url.to_string(),
                cause: "this program was built without the feature `tls`".into(),
            }),
        }
    }
}
