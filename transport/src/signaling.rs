//! The lazily specification's signaling, by which peers find each other and open WebRTC links.
//!
//! A peer opens a WebSocket to `{base}/session/{id}`, and joins under a number of its choice.

mod client;
mod server;
mod switchboard;

pub use self::client::{SignalingClient, SignalingError};
pub use self::server::SignalingServer;
pub use self::switchboard::{Policy, Switchboard};
