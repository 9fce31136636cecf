#include "observe/syslog_message.h"

#include <stdio.h>

#define MAX_HOSTNAME_LENGTH 64
#define SEVERITIES_PER_FACILITY 8

struct syslog_target syslog_target_of(const struct syslog_config *config)
{
    struct syslog_target target = {
        .address = config->address.address,
        .port = config->address.port,
        .facility = config->facility,
        .format = config->format,
        .max_length = config->max_length,
    };
    snprintf(target.host, sizeof target.host, "%s",
             config->address.host ? config->address.host : "");
    snprintf(target.tag, sizeof target.tag, "%s", config->tag);
    return target;
}

/* RFC 3164 asks for local time, and for the host's name without its domain. On a Unix socket the
 * name is left out, as syslog(3) leaves it out: journald and BusyBox would take it for the tag. */
static int write_rfc3164(struct syslog_header *header, const struct syslog_target *target,
                         struct syslog_origin origin, unsigned priority, nanos wall_time)
{
    time_t second = wall_time / SECOND;
    struct tm local;
    char stamp[32] = "";
    if (localtime_r(&second, &local))
        strftime(stamp, sizeof stamp, "%b %e %T ", &local);
    int name_length = address_is_unix(&target->address)
                          ? 0
                          : (int)MIN(strcspn(origin.hostname, ". "), MAX_HOSTNAME_LENGTH);
    return snprintf(header->string, sizeof header->string, "<%u>%s%.*s%s%s[%d]: ", priority, stamp,
                    name_length, origin.hostname, name_length > 0 ? " " : "", target->tag,
                    origin.pid);
}

static int write_rfc5424(struct syslog_header *header, const struct syslog_target *target,
                         struct syslog_origin origin, unsigned priority, nanos wall_time)
{
    int name_length = (int)MIN(strcspn(origin.hostname, " "), MAX_HOSTNAME_LENGTH);
    return snprintf(header->string, sizeof header->string, "<%u>1 %s %.*s %s %d - - ", priority,
                    timestamp_of(wall_time).string, MAX(name_length, 1),
                    name_length > 0 ? origin.hostname : "-", target->tag, origin.pid);
}

struct syslog_header syslog_header_for(const struct syslog_target *target,
                                       struct syslog_origin origin, enum log_level level,
                                       nanos wall_time)
{
    static const unsigned severities[] = {
        [LOG_DEBUG] = 7, [LOG_INFO] = 6, [LOG_WARNING] = 4, [LOG_ERROR] = 3, [LOG_ALWAYS] = 6};
    unsigned priority = target->facility * SEVERITIES_PER_FACILITY + severities[level];
    struct syslog_header header;
    int length = target->format == SYSLOG_RFC5424
                     ? write_rfc5424(&header, target, origin, priority, wall_time)
                     : write_rfc3164(&header, target, origin, priority, wall_time);
    header.length = MIN((size_t)MAX(length, 0), sizeof header.string - 1);
    return header;
}

struct slice syslog_cut(struct slice line, size_t room)
{
    if (line.length <= room)
        return line;
    size_t length = room - strlen(SYSLOG_CUT_MARK);
    while (length > 0 && (line.data[length] & 0xc0) == 0x80)
        length--;
    return (struct slice){line.data, length};
}
