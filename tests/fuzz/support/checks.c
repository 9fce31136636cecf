#include "checks.h"

#include <math.h>

#include "../../unit/check_backend.h"

static void compare_verdicts(const struct check_outcome *whole, const struct check_outcome *split)
{
    HOLDS(isnan(whole->load) || (isfinite(whole->load) && whole->load >= 0));
    HOLDS(split->passed == whole->passed);
    HOLDS(split->load == whole->load || (isnan(split->load) && isnan(whole->load)));
}

struct check_outcome judge_however_split(const struct check_kind *kind,
                                         const struct health_config *health, struct slice answer,
                                         struct arena *arena)
{
    struct check_progress dialogues[2] = {0};
    struct check_outcome whole = {.progress = &dialogues[0], .load = NAN};
    struct check_outcome split = {.progress = &dialogues[1], .load = NAN};
    HOLDS(kind->evaluate(health, answer, true, &whole));

    struct cutter cutter = cutter_of(answer, arena);
    bool is_decided = false;
    for (struct slice prefix; !is_decided && next_prefix(&cutter, &prefix);)
        is_decided = kind->evaluate(health, prefix, false, &split);
    HOLDS(is_decided || kind->evaluate(health, answer, true, &split));
    compare_verdicts(&whole, &split);
    HOLDS(split.agent.verdict == whole.agent.verdict &&
          split.agent.admin_state == whole.agent.admin_state &&
          split.agent.percent == whole.agent.percent);
    HOLDS(slice_equal(text_slice(&dialogues[0].to_send), text_slice(&dialogues[1].to_send)));
    text_free(&dialogues[0].to_send);
    text_free(&dialogues[1].to_send);
    whole.progress = NULL;
    return whole;
}

void judge_response_however_split(const struct health_config *health, struct slice answer,
                                  struct arena *arena)
{
    struct check_backend whole;
    backend_open(&whole, health);
    HOLDS(backend_send(&whole, answer) || backend_shutdown(&whole));
    backend_close(&whole);

    struct check_backend split;
    backend_open(&split, health);
    struct cutter cutter = cutter_of(answer, arena);
    bool is_decided = false;
    for (struct slice piece; !is_decided && next_piece(&cutter, &piece);)
        is_decided = backend_send(&split, piece);
    HOLDS(is_decided || backend_shutdown(&split));
    backend_close(&split);
    compare_verdicts(&whole.outcome, &split.outcome);
}

struct health_config take_http_health(struct slice *input)
{
    static struct status_range passing = {200, 399};
    static const struct load_source sources[] = {
        {LOAD_NONE, ""},         {LOAD_BODY, ""}, {LOAD_JSON, "host.load"},
        {LOAD_HEADER, "X-Load"}, {LOAD_ORCA, ""}, {LOAD_ORCA, "cpu"},
    };
    size_t choice = input->length > 0 ? (unsigned char)input->data[0] : 0;
    *input = slice_from(*input, input->length > 0);
    return (struct health_config){.type = HEALTH_HTTP,
                                  .path = "/",
                                  .status = {&passing, 1},
                                  .load = sources[choice % LENGTH_OF(sources)]};
}
