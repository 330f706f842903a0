//! Carriers for Syncline and lazily-ipc frames, all behind one [`Transport`] trait.
//!
//! A transport moves whole frames, in order, and knows nothing of what is in them. A slow reader
//! makes the writer wait; nothing is dropped.
//!
//! ```
//! use syncline_transport::{FrameSink, FrameSource, Framing, Transport, memory};
//!
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let (left, right) = memory::pair();
//! let (mut sink, _) = left.split();
//! let (_, mut source) = right.split();
//!
//! sink.send("hello".into(), Framing::Binary).await?;
//! sink.flush().await?;
//! assert_eq!(source.receive().await?, "hello");
//! # Ok::<(), syncline_transport::TransportError>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod memory;
mod metered;
mod transport;
pub mod websocket;

pub use transport::{FrameSink, FrameSource, Framing, Transport, TransportError};
