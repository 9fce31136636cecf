/* Appends JSON to a text, without building a tree. In every call `key` names the value within an
 * object, and is NULL within an array or at the top level. One thread at a time may use a
 * writer. */
#pragma once

#include "base/text.h"

struct json_writer {
    struct text *out;
    bool needs_comma;
};

void json_open(struct json_writer *json, const char *key, char bracket);
void json_close(struct json_writer *json, char bracket);

/* NULL becomes null, and broken UTF-8 becomes U+FFFD. */
void json_put_string(struct json_writer *json, const char *key, const char *string);
void json_put_slice(struct json_writer *json, const char *key, struct slice bytes);
void json_put_count(struct json_writer *json, const char *key, uint64_t count);
void json_put_thousandths(struct json_writer *json, const char *key, uint64_t count);

/* An empty text, and a count of 0, become null. */
void json_put_slice_if_any(struct json_writer *json, const char *key, struct slice bytes);
void json_put_count_if_any(struct json_writer *json, const char *key, uint64_t count);

/* An array with a string for each line. */
void json_put_lines(struct json_writer *json, const char *key, struct slice lines);

/* Anything but a finite number becomes null. */
void json_put_real(struct json_writer *json, const char *key, double number);
void json_put_flag(struct json_writer *json, const char *key, bool flag);
