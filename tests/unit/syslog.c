#include "config/values/syslog.h"

#include "observe/syslog_message.h"
#include "unit.h"

static const char *const spellings[][2] = {
    {"unix:/run/log", "unix:/run/log"},
    {"/run/log", "unix:/run/log"},
    {"unix:///run/log", "unix:/run/log"},
    {"unix@/run/log", "unix:/run/log"},
    {"udp:192.0.2.1:1514", "192.0.2.1:1514"},
    {"udp:192.0.2.1", "192.0.2.1:514"},
    {"udp://192.0.2.1:1514", "192.0.2.1:1514"},
    {"udp@192.0.2.1", "192.0.2.1:514"},
    {"@192.0.2.1", "192.0.2.1:514"},
    {"192.0.2.1:1514", "192.0.2.1:1514"},
    {"udp:[::1]:1514", "[::1]:1514"},
    {"udp:[::1]", "[::1]:514"},
    {"udp:::1", "[::1]:514"},
    {"udp:logs.test", "logs.test:514"},
    {"logs.test:1514", "logs.test:1514"},
    {"syslog:514", "syslog:514"},
};

TEST_EACH(a_server_is_read_in_each_spelling_without_a_lookup, spellings)
{
    static struct problems problems;
    struct arena arena = {0};
    struct address_config address = {0};
    syslog_address_type.read(&(struct reader){&arena, &problems, .purpose = CONFIG_TO_SERVE},
                             &(struct setting){.name = "address", .type = &syslog_address_type},
                             &(struct node){.kind = NODE_TEXT, .text = spellings[_i][0]}, &address);
    struct text read = {0};
    if (address.host)
        text_printf(&read, "%s:%u", address.host, address.port);
    else
        text_add_string(&read, address_format(&address.address).string);
    ck_assert_str_eq(text_string(&read), spellings[_i][1]);
    text_free(&read);
    arena_free(&arena);
}

static const struct {
    enum log_level level;
    const char *hostname;
    const char *header;
} headers[] = {
    {LOG_DEBUG, "a.test", "<135>1 1970-01-02T00:00:00.000Z a.test web 7 - - "},
    {LOG_WARNING, "", "<132>1 1970-01-02T00:00:00.000Z - web 7 - - "},
};

TEST_EACH(a_header_has_the_facility_and_the_severity, headers)
{
    struct syslog_target target = {.facility = 16, .tag = "web", .format = SYSLOG_RFC5424};
    struct syslog_header header = syslog_header_for(
        &target, (struct syslog_origin){headers[_i].hostname, 7}, headers[_i].level, DAY);
    ck_assert_str_eq(header.string, headers[_i].header);
}
