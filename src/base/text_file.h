/* Handles the encodings, line endings and invisible spaces that editors and spreadsheets save.
 * Every reader of a hand-written file uses this module. It does no I/O, and any thread may call
 * it. */
#pragma once

#include "base/text.h"

/* For messages: the encodings that are not converted, and so leave NUL bytes in the text. */
#define UNREAD_ENCODINGS "UTF-32 or UTF-16 with no byte order mark"

/* Whether the text starts with the byte order mark of UTF-16. */
bool text_file_is_utf16(struct slice bytes);

/* Drops a byte order mark, and converts to UTF-8 if the mark is that of UTF-16. Returns NULL, or on
 * failure a sentence that calls the file "it". */
const char *text_file_convert(struct text *text);

/* Like text_file_convert, but also refuses text that holds a NUL byte. */
const char *text_file_decode(struct text *text);

/* Returns the first line without its end, and moves `rest` past it. A line ends in LF, CRLF, CR or
 * one of Unicode's line separators, as it does for libyaml. */
struct slice text_file_take_line(struct slice *rest);

/* Drops blanks from both ends, and also the no-break spaces, zero-width spaces and byte order marks
 * that copying text and joining files leave behind. */
struct slice text_file_trim(struct slice text);
