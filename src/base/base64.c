/* OpenSSL's codec has only the other alphabet, and lets spaces and stray bits through. */
#include "base/base64.h"

#define BITS_PER_DIGIT 6

void base64url_encode(struct slice bytes, struct text *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    unsigned bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < bytes.length; i++) {
        bits = (bits & 0xff) << 8 | (unsigned char)bytes.data[i];
        for (count += 8; count >= BITS_PER_DIGIT;) {
            count -= BITS_PER_DIGIT;
            text_add(out, (struct slice){&digits[bits >> count & 63], 1});
        }
    }
    if (count > 0)
        text_add(out, (struct slice){&digits[bits << (BITS_PER_DIGIT - count) & 63], 1});
}

static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    return c == '-' ? 62 : c == '_' ? 63 : -1;
}

bool base64url_decode(struct slice encoded, struct text *out)
{
    unsigned bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < encoded.length; i++) {
        int value = digit_value(encoded.data[i]);
        if (value < 0)
            return false;
        bits = bits << BITS_PER_DIGIT | (unsigned)value;
        count += BITS_PER_DIGIT;
        if (count >= 8) {
            count -= 8;
            text_add(out, (struct slice){&(char){(char)(bits >> count)}, 1});
            bits &= (1U << count) - 1;
        }
    }
    return count < BITS_PER_DIGIT && bits == 0 && !out->failed;
}
