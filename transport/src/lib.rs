//! Frame carriers for Syncline and lazily-ipc links
