//! The lazily specification's C ABI: a channel of plain frames.
//!
//! `include/syncline_ffi.h` declares it, and this builds the library:
//!
//! ```sh
//! cargo rustc --release -p syncline-transport --no-default-features --features ffi --crate-type cdylib
//! ```
//!
//! The caller owns every input. The library owns every output until it is passed to
//! [`lazily_ffi_bytes_free`]. No call blocks, and any thread may make one. No panic crosses.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::{ptr, slice};

use bytes::Bytes;
use syncline_wire::plain::Frame;
use syncline_wire::{Codec, DEFAULT_MAX_FRAME_BYTES};
use tokio::sync::mpsc::error::{TryRecvError, TrySendError};
use tokio::sync::mpsc::{Receiver, Sender};

use crate::memory::{self, Item, Memory};

/// Bytes that the library owns.
#[repr(C)]
#[derive(Debug)]
pub struct LazilyFfiBytes {
    /// The first, or null if there are none.
    pub ptr: *mut u8,
    /// How many.
    pub len: usize,
}

/// How a call ended. The last two are not in the specification.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LazilyFfiStatus {
    /// It succeeded.
    Ok = 0,
    /// No frame is waiting.
    Empty = 1,
    /// A pointer that is needed is null.
    NullPointer = 2,
    /// The bytes are no frame, or are over the channel's limit.
    InvalidMessage = 3,
    /// A frame has no encoding.
    EncodeFailed = 4,
    /// The library has a bug.
    Panic = 5,
    /// The channel holds all that it may. Send the frame again once some have been received.
    Full = 6,
    /// The other end has gone, and all of its frames have been received.
    Closed = 7,
}

/// What a frame is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LazilyFfiMessageKind {
    /// None of these.
    Unknown = 0,
    /// A whole graph.
    Snapshot = 1,
    /// Changes to one.
    Delta = 2,
    /// CRDT operations.
    CrdtSync = 3,
    /// A request for a snapshot.
    ResyncRequest = 4,
    /// An acknowledgement.
    OutboxAck = 5,
}

/// A queue of up to 64 frames in each direction.
#[derive(Debug)]
pub struct LazilyFfiChannel {
    sender: Sender<Item>,
    receiver: Mutex<Receiver<Item>>,
    max_frame_bytes: usize,
}

type Status = LazilyFfiStatus;

/// A link between Rust and C, for plain frames in JSON. Hand the pointer to the C side, which frees
/// it with [`lazily_ffi_channel_free`].
pub fn pair(max_frame_bytes: usize) -> (Memory, *mut LazilyFfiChannel) {
    let (ours, sender, receiver) = memory::with_raw_end(max_frame_bytes);
    (
        ours,
        Box::into_raw(Box::new(LazilyFfiChannel {
            sender,
            receiver: receiver.into(),
            max_frame_bytes,
        })),
    )
}

fn guard(call: impl FnOnce() -> Result<(), Status>) -> Status {
    catch_unwind(AssertUnwindSafe(call))
        .map_or(Status::Panic, |result| result.err().unwrap_or(Status::Ok))
}

/// # Safety
/// `ptr` must be null, or point to `len` readable bytes.
unsafe fn decode(ptr: *const u8, len: usize, codec: Codec, limit: usize) -> Result<Frame, Status> {
    match (ptr.is_null(), len) {
        (true, 1..) => Err(Status::NullPointer),
        _ if len == 0 || len > limit => Err(Status::InvalidMessage),
        // SAFETY: it is not null, so the caller vouches for it.
        _ => codec
            .decode(Bytes::copy_from_slice(unsafe { slice::from_raw_parts(ptr, len) }))
            .map_err(|_| Status::InvalidMessage),
    }
}

/// Sets `*out` to nothing, and then to a frame.
///
/// # Safety
/// `out` must be null or writable.
unsafe fn give(
    out: *mut LazilyFfiBytes,
    codec: Codec,
    frame: impl FnOnce() -> Result<Frame, Status>,
) -> Status {
    guard(|| {
        let out = ptr::NonNull::new(out).ok_or(Status::NullPointer)?;
        // SAFETY: it is not null, so the caller vouches for it. What it held is not read.
        let set = |bytes| unsafe { out.write(bytes) };
        set(LazilyFfiBytes { ptr: ptr::null_mut(), len: 0 });
        let bytes = Box::into_raw(Box::<[u8]>::from(&*codec.encode(&frame()?)));
        set(LazilyFfiBytes { ptr: bytes.cast(), len: bytes.len() });
        Ok(())
    })
}

impl LazilyFfiChannel {
    /// # Safety
    /// `channel` must be null or live, and `ptr` as for [`decode`].
    unsafe fn send(channel: *mut Self, ptr: *const u8, len: usize, codec: Codec) -> Status {
        guard(|| {
            // SAFETY: the caller vouches for the channel.
            let channel = unsafe { channel.as_ref() }.ok_or(Status::NullPointer)?;
            // SAFETY: and for the bytes.
            let frame = unsafe { decode(ptr, len, codec, channel.max_frame_bytes) }?;
            channel.sender.try_send(Ok(Codec::Json.encode(&frame))).map_err(|error| match error {
                TrySendError::Full(_) => Status::Full,
                TrySendError::Closed(_) => Status::Closed,
            })
        })
    }

    /// # Safety
    /// `channel` must be null or live.
    unsafe fn receive(channel: *mut Self) -> Result<Frame, Status> {
        // SAFETY: the caller vouches for it.
        let channel = unsafe { channel.as_ref() }.ok_or(Status::NullPointer)?;
        match channel.receiver.lock().map_err(|_| Status::Panic)?.try_recv() {
            Ok(Ok(frame)) => Codec::Json.decode(frame).map_err(|_| Status::InvalidMessage),
            Ok(Err(crate::TransportError::TooLarge { .. })) => Err(Status::InvalidMessage),
            Ok(Err(_)) | Err(TryRecvError::Disconnected) => Err(Status::Closed),
            Err(TryRecvError::Empty) => Err(Status::Empty),
        }
    }
}

/// A channel that gives back what it is sent, for frames of up to 16 MiB.
#[unsafe(no_mangle)]
pub extern "C" fn lazily_ffi_channel_new() -> *mut LazilyFfiChannel {
    let (sender, receiver) = tokio::sync::mpsc::channel(memory::WINDOW_FRAMES);
    let max_frame_bytes = DEFAULT_MAX_FRAME_BYTES;
    Box::into_raw(Box::new(LazilyFfiChannel { sender, receiver: receiver.into(), max_frame_bytes }))
}

/// Ends a channel.
///
/// # Safety
/// `channel` must be null, or live and never used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_channel_free(channel: *mut LazilyFfiChannel) {
    // SAFETY: a live channel came from `Box::into_raw`, and the caller gives it up.
    let channel = (!channel.is_null()).then(|| unsafe { Box::from_raw(channel) });
    _ = catch_unwind(AssertUnwindSafe(|| drop(channel)));
}

/// Checks a frame in JSON, and queues it.
///
/// # Safety
/// `channel` must be null or live, and `ptr` null or `len` readable bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_channel_send_json(
    channel: *mut LazilyFfiChannel,
    ptr: *const u8,
    len: usize,
) -> LazilyFfiStatus {
    // SAFETY: the caller's promise is the same.
    unsafe { LazilyFfiChannel::send(channel, ptr, len, Codec::Json) }
}

/// The same in MessagePack.
///
/// # Safety
/// As for JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_channel_send_msgpack(
    channel: *mut LazilyFfiChannel,
    ptr: *const u8,
    len: usize,
) -> LazilyFfiStatus {
    // SAFETY: the caller's promise is the same.
    unsafe { LazilyFfiChannel::send(channel, ptr, len, Codec::MessagePack) }
}

/// Takes the next frame, as canonical JSON.
///
/// # Safety
/// `channel` must be null or live, and `out` null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_channel_recv_json(
    channel: *mut LazilyFfiChannel,
    out: *mut LazilyFfiBytes,
) -> LazilyFfiStatus {
    // SAFETY: the caller's promises are the same.
    unsafe { give(out, Codec::Json, || LazilyFfiChannel::receive(channel)) }
}

/// The same in MessagePack.
///
/// # Safety
/// As for JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_channel_recv_msgpack(
    channel: *mut LazilyFfiChannel,
    out: *mut LazilyFfiBytes,
) -> LazilyFfiStatus {
    // SAFETY: the caller's promises are the same.
    unsafe { give(out, Codec::MessagePack, || LazilyFfiChannel::receive(channel)) }
}

/// Counts the frames that wait to be received.
///
/// # Safety
/// `channel` must be null or live, and `out_len` null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_channel_len(
    channel: *const LazilyFfiChannel,
    out_len: *mut usize,
) -> LazilyFfiStatus {
    guard(|| {
        let out = ptr::NonNull::new(out_len).ok_or(Status::NullPointer)?;
        // SAFETY: the caller vouches for the channel.
        let channel = unsafe { channel.as_ref() }.ok_or(Status::NullPointer)?;
        let len = channel.receiver.lock().map_err(|_| Status::Panic)?.len();
        // SAFETY: and for `out_len`.
        unsafe { out.write(len) };
        Ok(())
    })
}

/// Says whether bytes are a frame in JSON.
///
/// # Safety
/// `ptr` must be null or `len` readable bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_ipc_message_validate_json(
    ptr: *const u8,
    len: usize,
) -> LazilyFfiStatus {
    // SAFETY: the caller's promise is the same.
    guard(|| unsafe { decode(ptr, len, Codec::Json, DEFAULT_MAX_FRAME_BYTES) }.map(drop))
}

/// Says which kind of frame they are.
///
/// # Safety
/// `ptr` must be null or `len` readable bytes, and `out_kind` null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_ipc_message_kind_json(
    ptr: *const u8,
    len: usize,
    out_kind: *mut LazilyFfiMessageKind,
) -> LazilyFfiStatus {
    guard(|| {
        let out = ptr::NonNull::new(out_kind).ok_or(Status::NullPointer)?;
        // SAFETY: the caller vouches for the bytes.
        let frame = unsafe { decode(ptr, len, Codec::Json, DEFAULT_MAX_FRAME_BYTES) };
        let kind = match frame {
            Ok(Frame::Snapshot(_)) => LazilyFfiMessageKind::Snapshot,
            Ok(Frame::Delta(_)) => LazilyFfiMessageKind::Delta,
            Ok(Frame::CrdtSync(_)) => LazilyFfiMessageKind::CrdtSync,
            Ok(Frame::ResyncRequest(_)) => LazilyFfiMessageKind::ResyncRequest,
            Ok(Frame::OutboxAck(_)) => LazilyFfiMessageKind::OutboxAck,
            _ => LazilyFfiMessageKind::Unknown,
        };
        // SAFETY: and for `out_kind`.
        unsafe { out.write(kind) };
        frame.map(drop)
    })
}

/// Gives their canonical JSON.
///
/// # Safety
/// `ptr` must be null or `len` readable bytes, and `out` null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_ipc_message_clone_json(
    ptr: *const u8,
    len: usize,
    out: *mut LazilyFfiBytes,
) -> LazilyFfiStatus {
    // SAFETY: the caller's promises are the same.
    unsafe { give(out, Codec::Json, || decode(ptr, len, Codec::Json, DEFAULT_MAX_FRAME_BYTES)) }
}

/// Gives bytes back to the library.
///
/// # Safety
/// They must be as the library gave them, and never used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lazily_ffi_bytes_free(bytes: LazilyFfiBytes) {
    if !bytes.ptr.is_null() {
        // SAFETY: they came from `Box::into_raw` with this length, and the caller gives them up.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(bytes.ptr, bytes.len)) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| std::panic::resume_unwind(Box::new(()))), Status::Panic);
    }
}
