/* Reads UTF-8 by characters, and tells which of them must not reach a terminal. */
#pragma once

#include <unicode/uchar.h>

#include "base/text.h"

#define REPLACEMENT_CHARACTER 0xfffd

/* Moves `rest`, which is not empty, past one character. A malformed byte is read as U+FFFD. */
UChar32 unicode_take(struct slice *rest);

/* Whether `c` is a C0 or C1 control, or changes the direction of the text after it. */
bool unicode_is_control(UChar32 c);

/* Appends text with U+FFFD in place of controls and malformed bytes. */
void unicode_add_printable(struct text *out, struct slice text);
