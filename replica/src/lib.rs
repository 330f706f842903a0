//! Syncline's client replica and hub authority as sans-I/O state machines
