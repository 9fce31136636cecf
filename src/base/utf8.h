/* Just enough UTF-8 to keep output well formed and to count columns. Any thread may call these. */
#pragma once

#include "base/slice.h"

/* The length of the character that starts `bytes` (not empty), or 0 if it is malformed. */
size_t utf8_character_length(struct slice bytes);

/* Like utf8_character_length, but also returns 0 for a control character. */
size_t utf8_printable_length(struct slice bytes);

bool utf8_is_valid(struct slice bytes);
bool utf8_is_printable(struct slice bytes);
size_t utf8_count(struct slice bytes);

/* Drops the first `count` characters. */
struct slice utf8_skip(struct slice bytes, size_t count);

/* Drops the byte order mark with which some editors begin a file. */
struct slice utf8_skip_bom(struct slice bytes);
