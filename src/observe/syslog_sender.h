/* Sends the lines of one log to a syslog server, a datagram each. A sender has its own thread and a
 * bounded buffer, so a server that is slow, absent or hard to resolve holds up nothing else. Lines
 * that cannot be sent are counted, and the daemon's log says so once.
 *
 * Any thread may call these, until one calls syslog_sender_stop. */
#pragma once

#include "observe/syslog_message.h"

struct syslog_sender;

/* `log_name`, such as "the access log", is for messages and must be a constant. Returns NULL and
 * sets errno on failure. */
struct syslog_sender *syslog_sender_start(const char *log_name);

/* Sends all lines that are still unsent, and all later ones, to `target`. A host name is resolved
 * anew. Call it before the first line. */
void syslog_sender_switch(struct syslog_sender *sender, const struct syslog_target *target);

/* Queues one or more lines, which are separated by line feeds. It never logs. */
void syslog_sender_add(struct syslog_sender *sender, enum log_level level, struct slice lines);

uint64_t syslog_sender_dropped(const struct syslog_sender *sender);

/* Gives the queued lines two seconds to be sent, and frees the sender, which may be NULL. */
void syslog_sender_stop(struct syslog_sender *sender);
