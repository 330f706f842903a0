//! Frames, handshake and codecs of the lazily-ipc and Syncline room protocols
