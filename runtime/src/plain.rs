//! Plain lazily-ipc links on tokio, with no hub.
//!
//! | To | Use |
//! |---|---|
//! | Show a reactive graph to any number of peers | [`publish`] |
//! | Keep a copy of a peer's graph, across reconnects | [`follow`] |
//! | Keep two CRDT planes alike | [`Link::exchange`] |
//! | Run a [`Driver`], or send frames of your own, such as commands | [`Link::drive`], [`Link::send`] |
//!
//! ```
//! use syncline::plain::{self, Mirror, Publisher, Shared};
//! use syncline::transport::{Dialer, Listener};
//! use syncline::wire::{Codec, Handshake, PeerId};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let handshake = |peer| Handshake::new(PeerId::new(peer), "weather", Codec::Json);
//! let mut publisher = Publisher::default();
//! let degrees = publisher.graph().source(20);
//! publisher.publish("degrees".parse()?, degrees)?;
//! let (publisher, listener) = (Shared::new(publisher), Listener::bind(&"tcp://127.0.0.1:0".parse()?).await?);
//! let url = listener.url().clone();
//! tokio::spawn(plain::publish(listener, handshake(1), publisher.clone()));
//!
//! let mirror = Shared::new(Mirror::new());
//! tokio::spawn(plain::follow(Dialer::default(), url, handshake(2), mirror.clone()));
//! publisher.update(|publisher| publisher.graph().set(degrees, 21))?;
//! mirror.wait_for(|mirror| (mirror.by_key("degrees")?.bytes()? == b"21").then_some(())).await;
//! # Ok(()) }
//! ```

mod graphs;
mod link;
mod shared;

pub use syncline_reliable_sync::{Driver, DriverConfig, Event};
pub use syncline_replica::{CrdtPlane, Mirror, Publisher};

pub use self::graphs::{follow, publish};
pub use self::link::{Link, LinkError};
pub use self::shared::Shared;
