#include "crawler/interrupt.h"

#include <signal.h>

#include "base/macros.h"

static volatile sig_atomic_t has_signal;

static void on_signal(UNUSED int number)
{
    has_signal = true;
}

void catch_interrupts(void)
{
    struct sigaction once = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool is_interrupted(void)
{
    return has_signal;
}
