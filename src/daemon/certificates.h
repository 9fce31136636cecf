/* Keeps the certificates of the running listeners up to date. */
#pragma once

struct daemon;

struct certificate_watch {
    struct daemon *daemon;
};

/* For the control thread, before the first generation is built. */
void certificates_init(struct daemon *daemon);

/* For a task, once a generation is current and before the workers get it. */
void certificates_commit(struct daemon *daemon);

/* For the control thread, once the tasks have stopped and while the workers still run. It is called
 * after a failed start too, perhaps without certificates_init. */
void certificates_finish(struct daemon *daemon);
