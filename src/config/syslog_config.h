/* Where a log is sent as syslog messages. Any thread may read it. */
#pragma once

#include "config/common.h"

#define SYSLOG_MAX_TAG_LENGTH 32

enum syslog_format {
    SYSLOG_RFC3164,
    SYSLOG_RFC5424,
};

struct syslog_config {
    struct section section;
    struct address_config address; /* a host name is left for the sender to resolve */
    unsigned facility;             /* its number in RFC 5424 */
    const char *tag;
    enum syslog_format format;
    unsigned max_length;
};
