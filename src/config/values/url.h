/* Reads settings that hold a URL. For the loading thread. */
#pragma once

#include "config/setting.h"
#include "config/url_config.h"

/* Fills a struct url_config. Takes https, or http to a loopback address or to localhost. */
extern const struct value_type secure_url_type;

/* The parts of such a type. read_url takes any http URL too, and reports why it returns false. */
bool read_url(struct reader *reader, const struct setting *setting, const struct node *node,
              struct url_config *url);
bool url_has_user(struct slice text);
void write_url(const struct setting *setting, const void *value, struct text *out);
