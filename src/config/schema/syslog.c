/* The settings of log.syslog and access_log.syslog. */
#include "config/values/syslog.h"

#include "config/schema/schema.h"

/* clang-format off */

/* In the order of their numbers. */
#define FACILITIES \
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", \
    "authpriv", "ftp", "ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", \
    "local4", "local5", "local6", "local7"

#define OWNER struct syslog_config
static const struct setting syslog_settings[] = {
    SETTING(address, .type = &syslog_address_type, .required = true,
            .help = "The syslog server, such as unix:/dev/log or udp:host:514"),
    SETTING(facility, CHOICE(FACILITIES), .default_text = "daemon",
            .help = "The facility of each message"),
    SETTING(tag, .type = &syslog_tag_type, .default_text = "evenkeel",
            .help = "The program's name in each message"),
    SETTING(format, CHOICE("rfc3164", "rfc5424"), .default_text = "rfc3164",
            .help = "The form of each message's header"),
    SETTING(max_length, COUNT(480, 65000), .default_text = "8000",
            .help = "The most bytes in a message, with its header; a longer one is cut"),
};
SECTION(syslog, .noun = "syslog server", .shorthand = "address", .is_switch = true,
        .how_to_disable = "remove 'syslog'");
#undef OWNER
/* clang-format on */
