/* Base64url with no padding (RFC 7515, section 2), as JOSE uses it. Any thread may call these. */
#pragma once

#include "base/text.h"

void base64url_encode(struct slice bytes, struct text *out);

/* Appends the bytes. Accepts only the one spelling that base64url_encode gives. Returns false for
 * any other text, and when memory runs out. */
bool base64url_decode(struct slice encoded, struct text *out);
