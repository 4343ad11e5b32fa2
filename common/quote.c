#include "common/quote.h"

#include "common/text.h"

void quote_for_terminal(struct buf *out, struct slice text)
{
    while (text.len) {
        /* A character at a time, since text_escape cuts what does not fit. */
        char shown[32];
        struct slice character = slice_head(text, max_size(text_utf8_length(text), 1));
        if (text.ptr[0] >= ' ' && text.ptr[0] <= '~')
            buf_append(out, character);
        else
            buf_append_string(out, text_escape(character, shown, sizeof shown));
        text = slice_skip(text, character.len);
    }
}

void quote_for_shell(struct buf *out, struct slice text)
{
    if (text.len && slice_is_made_of(text, "%+,-./:@_")) {
        buf_append(out, text);
        return;
    }
    buf_append_byte(out, '\'');
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\'')
            buf_append_string(out, "'\\''");
        else
            buf_append_byte(out, text.ptr[i]);
    }
    buf_append_byte(out, '\'');
}
