/* Assertions about HTTP heads that the HTTP/1 and HTTP/2 fuzz targets share. */
#pragma once

#include "fuzz.h"
#include "http/h1/parse.h"

typedef enum http_parse_status head_parser(struct slice *input, struct http_parsed *parsed);

/* Parses, and checks that any start of the input is either incomplete or gives the same result. */
bool parse_however_split(head_parser *parse, struct slice *input, struct http_parsed *parsed,
                         struct arena *arena);

/* Checks that a head without hop-by-hop fields, written as HTTP/1, parses back the same. */
void check_head_round_trip(const struct http_head *head, enum http_framing framing,
                           struct arena *arena);
void check_trailers_round_trip(const struct http_head *trailers, struct arena *arena);
