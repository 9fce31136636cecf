/* Mends the faults that hand-written and templated XML often has, so that libxml2 can parse it.
 * libxml2's own recovery will not do, since it drops the "&b" of "?a&b". Any thread may call these.
 *
 * A bare & or < is escaped, and an entity of HTML becomes a number. Comments, declarations and the
 * DTD are left out. The whole is put inside one more element, so that it may have several roots or
 * text around them. Tags and line numbers stay as they are. */
#pragma once

#include "base/text.h"

/* Takes the place of a character that XML forbids, or of a byte that is not UTF-8 but should be. */
#define XML_BAD_CHARACTER '\x7f'

/* What must follow the last piece. */
#define XML_MENDED_END "</file>"

struct xml_mender {
    struct slice rest;
    bool is_utf8;
    bool has_dtd;
    bool is_in_cdata;
};

/* Adds the start of the mended document to `out`. */
struct xml_mender xml_mend_start(struct slice document, struct text *out);

/* Adds more of it, until `out` has about `size` bytes or `rest` is empty. */
void xml_mend(struct xml_mender *mender, size_t size, struct text *out);
