//! Gap detection, a durable outbox and a sans-I/O driver for lazily-ipc links
