/* Generated from src/ffi.rs by tests/header.rs. */

#ifndef SYNCLINE_FFI_H
#define SYNCLINE_FFI_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/**
 * How a call ended. The last two are not in the specification.
 */
typedef enum LazilyFfiStatus {
  /**
   * It succeeded.
   */
  LazilyFfiStatus_Ok = 0,
  /**
   * No frame is waiting.
   */
  LazilyFfiStatus_Empty = 1,
  /**
   * A pointer that is needed is null.
   */
  LazilyFfiStatus_NullPointer = 2,
  /**
   * The bytes are no frame, or are over the channel's limit.
   */
  LazilyFfiStatus_InvalidMessage = 3,
  /**
   * A frame has no encoding.
   */
  LazilyFfiStatus_EncodeFailed = 4,
  /**
   * The library has a bug.
   */
  LazilyFfiStatus_Panic = 5,
  /**
   * The channel holds all that it may. Send the frame again once some have been received.
   */
  LazilyFfiStatus_Full = 6,
  /**
   * The other end has gone, and all of its frames have been received.
   */
  LazilyFfiStatus_Closed = 7,
} LazilyFfiStatus;

/**
 * What a frame is.
 */
typedef enum LazilyFfiMessageKind {
  /**
   * None of these.
   */
  LazilyFfiMessageKind_Unknown = 0,
  /**
   * A whole graph.
   */
  LazilyFfiMessageKind_Snapshot = 1,
  /**
   * Changes to one.
   */
  LazilyFfiMessageKind_Delta = 2,
  /**
   * CRDT operations.
   */
  LazilyFfiMessageKind_CrdtSync = 3,
  /**
   * A request for a snapshot.
   */
  LazilyFfiMessageKind_ResyncRequest = 4,
  /**
   * An acknowledgement.
   */
  LazilyFfiMessageKind_OutboxAck = 5,
} LazilyFfiMessageKind;

/**
 * A queue of up to 64 frames in each direction.
 */
typedef struct LazilyFfiChannel LazilyFfiChannel;

/**
 * Bytes that the library owns.
 */
typedef struct LazilyFfiBytes {
  /**
   * The first, or null if there are none.
   */
  uint8_t *ptr;
  /**
   * How many.
   */
  size_t len;
} LazilyFfiBytes;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * A channel that gives back what it is sent, for frames of up to 16 MiB.
 */
struct LazilyFfiChannel *lazily_ffi_channel_new(void);

/**
 * Ends a channel.
 *
 * # Safety
 * `channel` must be null, or live and never used again.
 */
void lazily_ffi_channel_free(struct LazilyFfiChannel *channel);

/**
 * Checks a frame in JSON, and queues it.
 *
 * # Safety
 * `channel` must be null or live, and `ptr` null or `len` readable bytes.
 */
enum LazilyFfiStatus lazily_ffi_channel_send_json(struct LazilyFfiChannel *channel,
                                                  const uint8_t *ptr,
                                                  size_t len);

/**
 * The same in MessagePack.
 *
 * # Safety
 * As for JSON.
 */
enum LazilyFfiStatus lazily_ffi_channel_send_msgpack(struct LazilyFfiChannel *channel,
                                                     const uint8_t *ptr,
                                                     size_t len);

/**
 * Takes the next frame, as canonical JSON.
 *
 * # Safety
 * `channel` must be null or live, and `out` null or writable.
 */
enum LazilyFfiStatus lazily_ffi_channel_recv_json(struct LazilyFfiChannel *channel,
                                                  struct LazilyFfiBytes *out);

/**
 * The same in MessagePack.
 *
 * # Safety
 * As for JSON.
 */
enum LazilyFfiStatus lazily_ffi_channel_recv_msgpack(struct LazilyFfiChannel *channel,
                                                     struct LazilyFfiBytes *out);

/**
 * Counts the frames that wait to be received.
 *
 * # Safety
 * `channel` must be null or live, and `out_len` null or writable.
 */
enum LazilyFfiStatus lazily_ffi_channel_len(const struct LazilyFfiChannel *channel,
                                            size_t *out_len);

/**
 * Says whether bytes are a frame in JSON.
 *
 * # Safety
 * `ptr` must be null or `len` readable bytes.
 */
enum LazilyFfiStatus lazily_ffi_ipc_message_validate_json(const uint8_t *ptr, size_t len);

/**
 * Says which kind of frame they are.
 *
 * # Safety
 * `ptr` must be null or `len` readable bytes, and `out_kind` null or writable.
 */
enum LazilyFfiStatus lazily_ffi_ipc_message_kind_json(const uint8_t *ptr,
                                                      size_t len,
                                                      enum LazilyFfiMessageKind *out_kind);

/**
 * Gives their canonical JSON.
 *
 * # Safety
 * `ptr` must be null or `len` readable bytes, and `out` null or writable.
 */
enum LazilyFfiStatus lazily_ffi_ipc_message_clone_json(const uint8_t *ptr,
                                                       size_t len,
                                                       struct LazilyFfiBytes *out);

/**
 * Gives bytes back to the library.
 *
 * # Safety
 * They must be as the library gave them, and never used again.
 */
void lazily_ffi_bytes_free(struct LazilyFfiBytes bytes);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SYNCLINE_FFI_H */
