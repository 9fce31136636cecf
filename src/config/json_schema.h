/* Writes the tables of settings as a JSON Schema (draft 7), for editors. The schema covers keys,
 * shapes and the common value types, and accepts some files that loading refuses. Any thread. */
#pragma once

#include "base/text.h"

/* Sets `out->failed` if memory runs out. */
void json_schema_write(struct text *out);
