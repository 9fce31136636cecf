/* The value types of a syslog section. They are constant, so any thread may use them. */
#pragma once

#include "config/setting.h"

extern const struct value_type syslog_address_type; /* struct address_config; in address.c */
extern const struct value_type syslog_tag_type;     /* const char * */
