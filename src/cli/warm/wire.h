/* A blocking connection to one of the daemon's listeners, plain or TLS. A function here that
 * returns text returns NULL on success, and otherwise what went wrong. */
#pragma once

#include <openssl/ssl.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/warm/entrances.h"

/* A zeroed one is closed. */
struct wire {
    const struct warm_entrance *entrance;
    int fd;
    SSL *tls;
    struct text host; /* that it was opened for */
    nanos deadline;   /* for all that follows; the caller's to set */
};

/* From now on INT and TERM end every wait, and not the process. */
void wire_catch_signals(void);
bool wire_is_interrupted(void);
void wire_sleep_until(nanos when);

bool wire_leads_to(const struct wire *wire, const struct warm_entrance *entrance,
                   struct slice host);
const char *wire_open(struct wire *wire, const struct warm_entrance *entrance, struct slice host);
const char *wire_send(struct wire *wire, struct slice bytes);

/* Adds some bytes to `input`, or none if the daemon has closed. */
const char *wire_receive(struct wire *wire, struct text *input);
void wire_close(struct wire *wire);
