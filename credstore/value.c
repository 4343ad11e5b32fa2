#include "credstore/value.h"

bool secret_has_control(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = (uint8_t)text.ptr[i];
        bool is_c1 = i > 0 && (uint8_t)text.ptr[i - 1] == 0xc2 && c < 0xa0;
        if (c < ' ' || c == 0x7f || is_c1)
            return true;
    }
    return false;
}
