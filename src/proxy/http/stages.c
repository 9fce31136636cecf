/* Every stage of the request path, in the order in which they run. The row NAME stands for
 * NAME_step in steps/, NAME_handler in handlers/ or NAME_filter in filters/. */
#include "proxy/http/pipeline.h"

/* clang-format off */
#define STEPS(ROW) \
    ROW(trace)           /* first, so that a refused request has a span too */ \
    ROW(acme_challenge)  /* before all that could refuse or redirect the authority */ \
    ROW(client_certificate) /* 403 if it has been revoked since the handshake */ \
    ROW(misdirected)     /* 421 if the TLS connection was made for another site */ \
    ROW(rewrite)         /* before access, which checks the new path too */ \
    ROW(access)          /* allowed networks and API keys */ \
    ROW(max_body)        /* 413 */ \
    ROW(limits)          /* rate and concurrency limits */ \
    ROW(auth)            /* after limits, so that they count wrong passwords too */ \
    ROW(user_limits)     /* the limits that count by who has signed in */ \
    ROW(short_link)      /* answers a known code, before the request is edited or mirrored */ \
    ROW(forwarded)       /* X-Forwarded-For and its like */ \
    ROW(replace_prefix)  \
    ROW(accel_headers)   /* removes what a client says of X-Accel-Redirect */ \
    ROW(request_headers) \
    ROW(ignore_params)   /* of the cache */ \
    ROW(restore_etags)   /* undoes what compression did to entity tags */ \
    ROW(mirror)          /* before the body is read, since it watches the body */ \
    ROW(buffer_request)  \
    ROW(buffer_response)

#define HANDLERS(ROW) \
    ROW(redirect) \
    ROW(respond) \
    ROW(purge) /* takes only the PURGE method */ \
    ROW(files) /* leaves what is missing to the pool */ \
    ROW(script_folder) /* refuses a FastCGI script whose folder is a file */ \
    ROW(accel_redirect) /* forwards, and sends a file if the backend names one */ \
    ROW(cache) \
    ROW(forward)

#define FILTERS(ROW) \
    ROW(compress) \
    ROW(bandwidth) /* after compress, so that it counts what is sent */ \
    ROW(cookies) \
    ROW(response_headers) /* last, so that the operator's edits have the last word */

#define DECLARE_STEP(name) extern const struct stage_kind name##_step;
#define DECLARE_HANDLER(name) extern const struct stage_kind name##_handler;
#define DECLARE_FILTER(name) extern const struct filter_kind name##_filter;
STEPS(DECLARE_STEP)
HANDLERS(DECLARE_HANDLER)
FILTERS(DECLARE_FILTER)

#define LIST_STEP(name) &name##_step,
#define LIST_HANDLER(name) &name##_handler,
#define LIST_FILTER(name) &name##_filter,
const struct stage_table all_stages = {
    .steps = (const struct stage_kind *const[]){STEPS(LIST_STEP) NULL},
    .handlers = (const struct stage_kind *const[]){HANDLERS(LIST_HANDLER) NULL},
    .filters = (const struct filter_kind *const[]){FILTERS(LIST_FILTER) NULL},
};
/* clang-format on */
