/* The agent check, which reads one line of words in HAProxy's format. Whatever the line does not
 * mention stays as it was. */
#include "upstream/health/check.h"

#define MAX_LINE_LENGTH 1024

static void write_request(const struct health_config *health,
                          const struct backend_config *backend UNUSED, struct text *out)
{
    ARRAY_EACH (step, health->steps)
        text_add(out, step->send);
}

static bool read_word(struct slice word, struct agent_report *report)
{
    static const struct {
        const char *word;
        enum verdict verdict;
        enum admin_state admin_state;
    } words[] = {
        {"up", VERDICT_UP, ADMIN_STATE_UNSET},
        {"down", VERDICT_DOWN, ADMIN_STATE_UNSET},
        {"fail", VERDICT_DOWN, ADMIN_STATE_UNSET},
        {"failed", VERDICT_DOWN, ADMIN_STATE_UNSET},
        {"stopped", VERDICT_DOWN, ADMIN_STATE_UNSET},
        {"ready", VERDICT_CHECKING, ADMIN_STATE_ENABLED},
        {"drain", VERDICT_CHECKING, ADMIN_STATE_DRAINING},
        {"maint", VERDICT_CHECKING, ADMIN_STATE_DISABLED},
    };
    uint64_t percent;
    if (word.data[word.length - 1] == '%' &&
        slice_to_number((struct slice){word.data, word.length - 1}, &percent)) {
        report->has_percent = true;
        report->percent = MIN(percent, 100);
        return true;
    }
    for (size_t i = 0; i < LENGTH_OF(words); i++) {
        if (!slice_is_any_case(word, words[i].word))
            continue;
        if (words[i].admin_state == ADMIN_STATE_UNSET)
            report->verdict = words[i].verdict;
        else
            report->admin_state = words[i].admin_state;
        return true;
    }
    return slice_starts_with(word, "maxconn:");
}

static bool evaluate(const struct health_config *health UNUSED, struct slice response,
                     bool is_final, struct check_outcome *outcome)
{
    struct slice line = {response.data,
                         MIN(slice_length_before(response, "\r\n"), MAX_LINE_LENGTH)};
    if (line.length == response.length && !is_final)
        return false;
    bool is_understood = false;
    outcome->agent = (struct agent_report){.is_present = true, .admin_state = ADMIN_STATE_UNSET};
    for (struct slice rest = {line.data, slice_length_before(line, "#")}; rest.length > 0;) {
        struct slice word = {rest.data, slice_length_before(rest, " \t,")};
        is_understood |= word.length > 0 && read_word(word, &outcome->agent);
        rest = slice_from(rest, MIN(word.length + 1, rest.length));
    }
    outcome->agent.is_present = is_understood;
    return check_finish(outcome, is_understood,
                        is_understood ? "the agent says '%.*s'"
                                      : "the agent's '%.*s' has no known word",
                        (int)MIN(line.length, 60), line.data);
}

const struct check_kind agent_check = {.write_request = write_request, .evaluate = evaluate};
