#include "proxyd/net/client_hello.h"

#include "common/buf.h"

enum {
    RECORD_HEADER = 5,
    HANDSHAKE_HEADER = 4,
    FIRST_RECORD_TYPE = 20,
    ALERT_RECORD = 21,
    HANDSHAKE_RECORD = 22,
    LAST_RECORD_TYPE = 23,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 34,
    SERVER_NAME_EXTENSION = 0,
    HOST_NAME = 0,
};

static bool take_number(struct slice *rest, size_t size, uint32_t *number)
{
    if (rest->len < size)
        return false;
    *number = 0;
    for (size_t i = 0; i < size; i++)
        *number = *number << 8 | (uint8_t)rest->ptr[i];
    *rest = slice_skip(*rest, size);
    return true;
}

/* A length of `size` bytes and then that many. */
static bool take_vector(struct slice *rest, size_t size, struct slice *vector)
{
    uint32_t length;
    if (!take_number(rest, size, &length) || rest->len < length)
        return false;
    *vector = slice_head(*rest, length);
    *rest = slice_skip(*rest, length);
    return true;
}

static bool take_record(struct slice *rest, struct slice *payload)
{
    uint32_t type_and_version;
    return take_number(rest, 3, &type_and_version) && take_vector(rest, 2, payload);
}

/* RFC 6066 §3. With two names, a server might choose the one that we did not judge. */
static bool parse_server_name(struct slice extension, struct hello *hello)
{
    struct slice list;
    struct slice name;
    uint32_t type;
    if (hello->server_name_length || !take_vector(&extension, 2, &list) || extension.len ||
        !take_number(&list, 1, &type) || type != HOST_NAME || !take_vector(&list, 2, &name) ||
        list.len || name.len == 0 || name.len > sizeof hello->server_name)
        return false;
    memcpy(hello->server_name, name.ptr, name.len);
    hello->server_name_length = name.len;
    return true;
}

/* RFC 8446 §4.1.2 */
static bool parse_hello(struct slice message, struct hello *hello)
{
    struct slice skipped;
    struct slice extensions = {0};
    message = slice_skip(message, HANDSHAKE_HEADER + VERSION_AND_RANDOM);
    if (!take_vector(&message, 1, &skipped) || !take_vector(&message, 2, &skipped) ||
        !take_vector(&message, 1, &skipped) ||
        (message.len && !take_vector(&message, 2, &extensions)) || message.len)
        return false;
    while (extensions.len) {
        uint32_t type;
        struct slice extension;
        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension) ||
            (type == SERVER_NAME_EXTENSION && !parse_server_name(extension, hello)))
            return false;
    }
    return true;
}

static enum hello_result parse_records(struct slice records, size_t length, struct hello *hello)
{
    AUTO_BUF struct buf joined = {0};
    struct slice payload;
    while (take_record(&records, &payload))
        buf_append(&joined, payload);
    hello->server_name_length = 0;
    bool ok = !joined.failed && parse_hello(slice_head(buf_slice(&joined), length), hello);
    return ok ? HELLO_DONE : HELLO_MALFORMED;
}

/* HELLO_DONE if the bytes are TLS. Servers skip alerts before a hello and some accept any small
 * record version, so those count. Other protocols, whose first bytes are a length, mostly do not.
 */
static enum hello_result recognise(struct slice input)
{
    const uint8_t *bytes = (const uint8_t *)input.ptr;
    if (input.len && (bytes[0] < FIRST_RECORD_TYPE || bytes[0] > LAST_RECORD_TYPE))
        return HELLO_OTHER;
    if (input.len < 2)
        return HELLO_MORE;
    if (bytes[1] == 3)
        return HELLO_DONE;
    if ((bytes[0] != HANDSHAKE_RECORD && bytes[0] != ALERT_RECORD) || bytes[1] >= 16)
        return HELLO_OTHER;
    if (input.len <= RECORD_HEADER)
        return HELLO_MORE;
    if (bytes[0] == ALERT_RECORD) /* only a warning, of two bytes, is skipped */
        return slice_starts_with(slice_skip(input, 3), SLICE("\0\2\1")) ? HELLO_DONE : HELLO_OTHER;
    return bytes[RECORD_HEADER] == CLIENT_HELLO ? HELLO_DONE : HELLO_OTHER;
}

enum hello_result hello_read(struct hello_reader *reader, struct slice input, size_t limit,
                             struct hello *hello)
{
    enum hello_result recognised = recognise(input);
    if (recognised != HELLO_DONE)
        return recognised;
    for (;;) {
        if (reader->payload >= HANDSHAKE_HEADER) {
            size_t length = HANDSHAKE_HEADER + (reader->header & 0xffffff);
            if (reader->header >> 24 != CLIENT_HELLO)
                return HELLO_MALFORMED;
            if (length > limit || reader->walked > limit)
                return HELLO_TOO_LARGE;
            if (reader->payload >= length)
                return parse_records(slice_head(input, reader->walked), length, hello);
        }
        struct slice rest = slice_skip(input, reader->walked);
        struct slice payload;
        if (rest.len && rest.ptr[0] != HANDSHAKE_RECORD)
            return HELLO_MALFORMED;
        if (!take_record(&rest, &payload))
            return input.len > limit ? HELLO_TOO_LARGE : HELLO_MORE;
        if (payload.len == 0)
            return HELLO_MALFORMED;
        for (size_t i = 0; i < payload.len && reader->payload + i < HANDSHAKE_HEADER; i++)
            reader->header = reader->header << 8 | (uint8_t)payload.ptr[i];
        reader->payload += (uint32_t)payload.len;
        reader->walked += (uint32_t)(RECORD_HEADER + payload.len);
    }
}
