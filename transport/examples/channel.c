/* Sends frames through the C ABI, and exits 1 unless each call does what it should. */

#include <stdio.h>
#include <string.h>

#include "syncline_ffi.h"

#define CHECK(holds) \
    if (!(holds)) return fprintf(stderr, "line %d: %s\n", __LINE__, #holds), 1

static LazilyFfiStatus send_text(LazilyFfiChannel *channel, const char *json) {
    return lazily_ffi_channel_send_json(channel, (const uint8_t *)json, strlen(json));
}

int main(void) {
    const char *loose = "{ \"OutboxAck\" : { \"through_epoch\" : 41 } }";
    const char *canonical = "{\"OutboxAck\":{\"through_epoch\":41}}";
    LazilyFfiChannel *channel = lazily_ffi_channel_new();
    LazilyFfiBytes frame;
    LazilyFfiMessageKind kind;
    size_t waiting;

    CHECK(lazily_ffi_channel_recv_json(channel, &frame) == LazilyFfiStatus_Empty && !frame.ptr);
    CHECK(send_text(channel, "{\"OutboxAck\":") == LazilyFfiStatus_InvalidMessage);
    CHECK(send_text(NULL, loose) == LazilyFfiStatus_NullPointer);
    CHECK(lazily_ffi_channel_send_json(channel, NULL, 9) == LazilyFfiStatus_NullPointer);
    CHECK(send_text(channel, loose) == LazilyFfiStatus_Ok);
    CHECK(lazily_ffi_channel_recv_json(channel, NULL) == LazilyFfiStatus_NullPointer);

    CHECK(lazily_ffi_channel_recv_msgpack(channel, &frame) == LazilyFfiStatus_Ok);
    CHECK(lazily_ffi_channel_send_msgpack(channel, frame.ptr, frame.len) == LazilyFfiStatus_Ok);
    lazily_ffi_bytes_free(frame);
    CHECK(lazily_ffi_channel_recv_json(channel, &frame) == LazilyFfiStatus_Ok);
    CHECK(frame.len == strlen(canonical) && !memcmp(frame.ptr, canonical, frame.len));
    CHECK(lazily_ffi_ipc_message_validate_json(frame.ptr, frame.len) == LazilyFfiStatus_Ok);
    CHECK(lazily_ffi_ipc_message_kind_json(frame.ptr, frame.len, &kind) == LazilyFfiStatus_Ok);
    CHECK(kind == LazilyFfiMessageKind_OutboxAck);
    printf("%.*s\n", (int)frame.len, frame.ptr);
    lazily_ffi_bytes_free(frame);
    CHECK(lazily_ffi_ipc_message_clone_json((const uint8_t *)loose, strlen(loose), &frame) == 0);
    CHECK(frame.len == strlen(canonical));
    lazily_ffi_bytes_free(frame);

    while (send_text(channel, loose) == LazilyFfiStatus_Ok) {}
    CHECK(send_text(channel, loose) == LazilyFfiStatus_Full);
    CHECK(lazily_ffi_channel_len(channel, &waiting) == LazilyFfiStatus_Ok && waiting == 64);
    lazily_ffi_channel_free(channel);
    return 0;
}
