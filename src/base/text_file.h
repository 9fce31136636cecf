/* Text as editors and spreadsheets save it: its encoding, line ends and invisible spaces. Every
 * reader of a file that people write goes through this. Pure. */
#pragma once

#include "base/text.h"

/* The name of the UTF-16 or UTF-32 encoding that a file starts in, or NULL for any other. */
const char *text_file_wide_encoding(struct slice bytes);

/* Converts UTF-16 and UTF-32 to UTF-8, and drops a byte order mark. False if the text is not valid
 * in the encoding that it starts in, or if memory ran out, which sets `failed`. */
bool text_file_convert(struct text *text);

/* The same, but it also refuses binary data. Returns NULL, or a sentence about the file ("it"). */
const char *text_file_decode(struct text *text);

/* Returns the first line without its end, and moves `rest` past it. A line ends in LF, CRLF, CR or
 * one of Unicode's line separators, as it does for libyaml. */
struct slice text_file_take_line(struct slice *rest);

/* Drops blanks from both ends, and also the no-break spaces, zero-width spaces and byte order marks
 * that copying text and joining files leave behind. */
struct slice text_file_trim(struct slice text);
