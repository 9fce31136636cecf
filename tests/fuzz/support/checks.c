#include "checks.h"

#include <math.h>

struct check_outcome judge_however_split(const struct check_kind *kind,
                                         const struct health_config *health, struct slice answer,
                                         struct arena *arena)
{
    struct check_progress dialogues[2] = {0};
    struct check_outcome whole = {.progress = &dialogues[0], .load = NAN};
    struct check_outcome split = {.progress = &dialogues[1], .load = NAN};
    HOLDS(kind->evaluate(health, answer, true, &whole));
    HOLDS(isnan(whole.load) || (isfinite(whole.load) && whole.load >= 0));

    struct cutter cutter = cutter_of(answer, arena);
    bool is_decided = false;
    for (struct slice prefix; !is_decided && next_prefix(&cutter, &prefix);)
        is_decided = kind->evaluate(health, prefix, false, &split);
    HOLDS(is_decided || kind->evaluate(health, answer, true, &split));
    HOLDS(split.passed == whole.passed);
    HOLDS(split.load == whole.load || (isnan(split.load) && isnan(whole.load)));
    HOLDS(split.agent.verdict == whole.agent.verdict && split.agent.duty == whole.agent.duty &&
          split.agent.percent == whole.agent.percent);
    HOLDS(slice_equal(text_slice(&dialogues[0].to_send), text_slice(&dialogues[1].to_send)));
    text_free(&dialogues[0].to_send);
    text_free(&dialogues[1].to_send);
    whole.progress = NULL;
    return whole;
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
    return (struct health_config){.status = {&passing, 1},
                                  .load = sources[choice % LENGTH_OF(sources)]};
}
