/* The exchange check: each step sends some bytes, and then waits for some to appear in the
 * answer. */
#include "upstream/health/check.h"

#define MAX_QUOTE_LENGTH 30

static void write_request(const struct health_config *health,
                          const struct backend_config *backend UNUSED, struct text *out)
{
    text_add(out, health->steps.items[0].send);
}

static bool fail_step(const struct check_step *step, size_t number, struct slice rest,
                      struct check_outcome *outcome)
{
    struct text reason = {0};
    text_add_printable(
        &reason, (struct slice){step->expect.data, MIN(step->expect.length, MAX_QUOTE_LENGTH)});
    text_add_string(&reason, "' and got '");
    text_add_printable(&reason, (struct slice){rest.data, MIN(rest.length, 2 * MAX_QUOTE_LENGTH)});
    check_finish(outcome, false, "step %zu expected '%s'", number, text_string(&reason));
    text_free(&reason);
    return true;
}

static bool evaluate(const struct health_config *health, struct slice response, bool is_final,
                     struct check_outcome *outcome)
{
    struct check_progress *progress = outcome->progress;
    for (;;) {
        const struct check_step *step = &health->steps.items[progress->step];
        struct slice rest = slice_from(response, progress->consumed);
        const char *found =
            step->expect.length == 0
                ? rest.data
                : memmem(rest.data, rest.length, step->expect.data, step->expect.length);
        if (!found)
            return is_final && fail_step(step, progress->step + 1, rest, outcome);
        progress->consumed = found + step->expect.length - response.data;
        if (++progress->step == health->steps.count)
            return check_finish(outcome, true, "it answered as expected");
        text_add(&progress->to_send, step[1].send);
    }
}

const struct check_kind exchange_check = {.write_request = write_request, .evaluate = evaluate};
