//! Replays JSON fixtures through Syncline's public APIs
