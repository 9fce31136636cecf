/* Parses a request to the stats socket, which is a line of text or an HTTP GET, and builds the
 * reply. It does no I/O. For the control thread and its tasks. */
#pragma once

#include "base/suggest.h"
#include "base/words.h"
#include "http/head.h"
#include "io/task.h"

/* The prefix of the reply to a command that failed. */
#define ADMIN_ERROR "error: "

/* A command whose pattern ends in BYTES has a body: that many bytes of text follow its line, and
 * replace the number among its arguments. */
#define ADMIN_MAX_BODY (256 << 20)

/* Returns false on failure, and `reply` then says why. A page that fails is sent with status
 * 503. */
typedef bool admin_action(void *context, const struct words *arguments, struct text *reply);

/* Slow work that a command leaves to another thread, so that later tasks need not wait for it. */
struct admin_job {
    struct loop *runner;
    void (*run)(struct admin_job *job); /* on the runner's thread */
    /* Writes the reply as an admin_action does, and frees the job. On the control thread. */
    bool (*finish)(struct admin_job *job, struct text *reply);
};

/* Returns NULL on failure, and `reply` then says why. */
typedef struct admin_job *admin_job_maker(void *context, const struct words *arguments,
                                          struct text *reply);

/* The last line of a stream whose process is exiting, if the client has been sent all the rest. */
#define ADMIN_STREAM_END "# end\n"

/* A reply that goes on until its client leaves. */
struct admin_stream {
    /* Adds a bounded part of what is new, and returns whether more may be ready at once. It is not
     * called while the client is behind. */
    bool (*read)(struct admin_stream *stream, struct text *out);
    void (*close)(struct admin_stream *stream);
};

/* `reply` gets the start of the stream, or else why the result is NULL. */
typedef struct admin_stream *admin_stream_opener(void *context, const struct words *arguments,
                                                 struct text *reply);

struct admin_command {
    const char *pattern; /* in the syntax of words_match */
    const char *help;
    admin_action *run;
    bool is_task; /* the command may be slow, or must keep its order among other changes */
    admin_job_maker *make_job;        /* a task may have this instead of `run` */
    admin_stream_opener *open_stream; /* any other command may have this instead */
};

/* Pages change nothing, so they may be served on TCP. */
struct admin_page {
    const char *path;
    const char *content_type;
    admin_action *render;
    bool is_open; /* it is served under any host name, and to a client that has not signed in */
};

struct admin_api {
    ARRAY_OF(const struct admin_command) commands;
    ARRAY_OF(const struct admin_page) pages;
    /* Says whether pages are served under a host name other than localhost. If NULL, they always
     * are. */
    bool (*serves_name)(void *context, struct slice name);
    /* Says whether a client must sign in for a page. If NULL, none must. */
    bool (*is_guarded)(void *context);
    void *context;
};

/* The outcome of a client's sign-in. */
struct admin_verdict {
    struct http_head head; /* the status of a refusal, or 0; the fields go in either reply */
    struct slice body;     /* of a refusal */
};

extern const struct admin_verdict admin_unavailable;

enum admin_progress {
    ADMIN_INCOMPLETE, /* never at EOF, nor past 64 KiB unless a body was announced */
    ADMIN_ANSWERED,
    ADMIN_NEEDS_TASK,   /* the request is complete; pass it to admin_answer_in_task */
    ADMIN_NEEDS_STREAM, /* the same, for admin_open_stream */
    ADMIN_NEEDS_CHECK,  /* the same, for admin_answer_checked once there is a verdict */
};

enum admin_progress admin_answer(const struct admin_api *api, struct slice request, bool at_eof,
                                 struct text *reply);

void admin_answer_checked(const struct admin_api *api, struct slice request,
                          const struct admin_verdict *verdict, struct text *reply);

/* For a task that has unlocked. Takes the lock while the command runs. Returns NULL if the reply is
 * written, or else a job that the caller must run and then pass to admin_finish_job. */
struct admin_job *admin_answer_in_task(const struct admin_api *api, struct slice request,
                                       struct task_queue *tasks, struct text *reply);
void admin_finish_job(struct admin_job *job, struct text *reply);

/* Returns NULL if the reply is an error. */
struct admin_stream *admin_open_stream(const struct admin_api *api, struct slice request,
                                       struct text *reply);

void admin_report_unknown(const char *what, const struct suggestion *suggestion,
                          struct text *reply);
