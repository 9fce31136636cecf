/* Steps that each send some bytes, and then wait for some to appear in the answer. */
#include "upstream/health/check.h"

#define LONGEST_QUOTE 30

static void write_request(const struct health_config *health,
                          const struct backend_config *backend UNUSED, struct text *out)
{
    text_add(out, health->steps.items[0].send);
}

static bool fail_step(const struct check_step *step, size_t number, struct slice rest,
                      struct finding *finding)
{
    struct text reason = {0};
    text_add_printable(&reason,
                       (struct slice){step->expect.data, MIN(step->expect.length, LONGEST_QUOTE)});
    text_add_string(&reason, "' and got '");
    text_add_printable(&reason, (struct slice){rest.data, MIN(rest.length, 2 * LONGEST_QUOTE)});
    conclude(finding, false, "step %zu expected '%s'", number, text_string(&reason));
    text_free(&reason);
    return true;
}

static bool judge(const struct health_config *health, struct slice answer, bool is_all,
                  struct finding *finding)
{
    struct dialogue *dialogue = finding->dialogue;
    for (;;) {
        const struct check_step *step = &health->steps.items[dialogue->step];
        struct slice rest = slice_from(answer, dialogue->heard);
        const char *found =
            step->expect.length == 0
                ? rest.data
                : memmem(rest.data, rest.length, step->expect.data, step->expect.length);
        if (!found)
            return is_all && fail_step(step, dialogue->step + 1, rest, finding);
        dialogue->heard = found + step->expect.length - answer.data;
        if (++dialogue->step == health->steps.count)
            return conclude(finding, true, "it answered as expected");
        text_add(&dialogue->to_send, step[1].send);
    }
}

const struct check_kind exchange_check = {.write_request = write_request, .judge = judge};
