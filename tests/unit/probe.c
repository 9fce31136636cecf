#include <math.h>
#include <stdio.h>

#include "messages.h"
#include "upstream/health/check.h"
#include "upstream/pool/load_report.h"

#define ORCA "endpoint-load-metrics"

static const struct {
    struct load_source source;
    const char *field;
    double load;
} reports[] = {
    {{LOAD_ORCA, ""}, ORCA ": TEXT cpu_utilization=0.3, mem_utilization=0.8", 0.8},
    {{LOAD_ORCA, "cpu"}, ORCA ": TEXT cpu_utilization=0.3, mem_utilization=0.8", 0.3},
    {{LOAD_ORCA, "memory"}, ORCA ": TEXT cpu_utilization:0.9,mem_utilization:0.2", 0.2},
    {{LOAD_ORCA, ""}, ORCA ": TEXT cpu_utilization=0.9, application_utilization=0.1", 0.1},
    {{LOAD_ORCA, ""}, ORCA ": TEXT cpu_utilization=0.9, application_utilization=0", 0.9},
    {{LOAD_ORCA, ""}, ORCA ": TEXT application_utilization=0", 0},
    {{LOAD_ORCA, "application"}, ORCA ": TEXT cpu_utilization=0.9", NAN},
    {{LOAD_ORCA, ""}, ORCA ": TEXT named_metrics.cpu_utilization=0.5,,=", NAN},
    {{LOAD_ORCA, ""}, ORCA ": TEXT cpu_utilization=-1, mem_utilization=inf", NAN},
    {{LOAD_ORCA, ""}, ORCA ": JSON {\"cpu_utilization\": 0.25, \"rps_fractional\": 9}", 0.25},
    {{LOAD_ORCA, ""}, ORCA ": JSON {\"memUtilization\": 2}", 2},
    {{LOAD_ORCA, ""}, ORCA "-json: {\"applicationUtilization\": \"0.5\"}", 0.5},
    {{LOAD_ORCA, ""}, ORCA "-json: JSON {\"cpu_utilization\": 0.5}", 0.5},
    {{LOAD_ORCA, ""}, ORCA ": JSON {\"cpu_utilization\": 0.5", NAN},
    {{LOAD_ORCA, ""}, ORCA ": JSON [0.5]", NAN},
    {{LOAD_ORCA, ""}, ORCA ":", NAN},
    {{LOAD_ORCA, ""}, ORCA "-bin: CQAAAAAAAOA/", 0.5},
    {{LOAD_ORCA, ""}, ORCA ": BIN EQAAAAAAANA/", 0.25},             /* memory */
    {{LOAD_ORCA, ""}, ORCA "-bin: CQAAAAAAAOA/SQAAAAAAAABA", 2},    /* application over CPU */
    {{LOAD_ORCA, "cpu"}, ORCA "-bin: GIEBIgJhYgkAAAAAAADgPw", 0.5}, /* after other fields */
    {{LOAD_ORCA, ""}, ORCA "-bin: CQAAAAAAAOA/GAE=", 0.5},          /* padded */
    {{LOAD_ORCA, ""}, ORCA "-bin: CQAAAAAAAOA/Iglh", NAN},          /* cut short */
    {{LOAD_ORCA, ""}, ORCA "-bin: CQAAAAAAAPC/", NAN},              /* negative */
    {{LOAD_ORCA, ""}, ORCA "-bin: CQAAAAAA!AOA/", NAN},
    {{LOAD_HEADER, "X-Load"}, "x-load: 1.5", 1.5},
    {{LOAD_HEADER, "X-Load"}, "x-load: 1.5 or so", NAN},
};

TEST_EACH(a_load_report_is_read_and_taken_out_of_the_response, reports)
{
    char text[200];
    struct http_parsed parsed;
    snprintf(text, sizeof text, "HTTP/1.1 200 OK\r\n%s\r\nKept: 1\r\n\r\n", reports[_i].field);
    struct http_head *head = parse_head(text, &parsed);
    double load = load_take_from_head(&reports[_i].source, head);
    ck_assert_msg(isnan(reports[_i].load) ? isnan(load) : load == reports[_i].load, "%g", load);
    ck_assert_uint_eq(head->fields.count, 1);
    ASSERT_SLICE(head->fields.items[0].name, "Kept");
}

#define UNSAID (-1)

static const struct {
    const char *line;
    bool is_understood;
    enum verdict verdict;
    enum admin_state admin_state;
    int percent;
} replies[] = {
    {"75%\n", true, VERDICT_CHECKING, ADMIN_STATE_UNSET, 75},
    {"0%\r\n", true, VERDICT_CHECKING, ADMIN_STATE_UNSET, 0},
    {"250%\n", true, VERDICT_CHECKING, ADMIN_STATE_UNSET, 100},
    {"drain\n", true, VERDICT_CHECKING, ADMIN_STATE_DRAINING, UNSAID},
    {"MAINT\n", true, VERDICT_CHECKING, ADMIN_STATE_DISABLED, UNSAID},
    {"up, ready\t50%\n", true, VERDICT_UP, ADMIN_STATE_ENABLED, 50},
    {"down#up soon\n", true, VERDICT_DOWN, ADMIN_STATE_UNSET, UNSAID},
    {"stopped for now\nup\n", true, VERDICT_DOWN, ADMIN_STATE_UNSET, UNSAID},
    {"maxconn:30\n", true, VERDICT_CHECKING, ADMIN_STATE_UNSET, UNSAID},
    {"% -5% 75 upper\n", false, VERDICT_CHECKING, ADMIN_STATE_UNSET, UNSAID},
    {"\n", false, VERDICT_CHECKING, ADMIN_STATE_UNSET, UNSAID},
};

TEST_EACH(an_agents_line_sets_only_what_it_says, replies)
{
    struct check_outcome finding = {0};
    ck_assert(agent_check.evaluate(NULL, slice_of(replies[_i].line), false, &finding));
    const struct agent_report *agent = &finding.agent;
    ck_assert(finding.passed == replies[_i].is_understood && agent->is_present == finding.passed);
    ck_assert_int_eq(agent->verdict, replies[_i].verdict);
    ck_assert_int_eq(agent->admin_state, replies[_i].admin_state);
    ck_assert_int_eq(agent->has_percent ? (int)agent->percent : UNSAID, replies[_i].percent);
}

TEST(an_agents_unfinished_line_is_awaited_until_it_closes)
{
    struct check_outcome finding = {0};
    ck_assert(!agent_check.evaluate(NULL, slice_of("up"), false, &finding));
    ck_assert(agent_check.evaluate(NULL, slice_of("up"), true, &finding) && finding.passed);
}

static const struct {
    struct slice answer;
    const char *sent;
    const char *reason;
} dialogues[] = {
    {BYTES("+PONG\r\n\0role:master\r\n"), "PING INFO QUIT", "it answered as expected"},
    {BYTES("+PONG role:slave"), "PING INFO ",
     "step 2 expected 'role:master' and got ' role:slave'"},
    {BYTES("role:master +PONG"), "PING INFO ", "step 2 expected 'role:master' and got ''"},
    {BYTES("-ERR\n"), "PING ", "step 1 expected '+PONG' and got '-ERR\\x0a'"},
    {BYTES(""), "PING ", "step 1 expected '+PONG' and got ''"},
};

TEST_EACH(an_exchange_takes_its_steps_in_order_however_the_answer_is_split, dialogues)
{
    struct check_step steps[] = {
        {.send = SLICE("PING "), .expect = SLICE("+PONG")},
        {.send = SLICE("INFO "), .expect = SLICE("role:master")},
        {.send = SLICE("QUIT")},
    };
    struct health_config health = {.steps = {steps, LENGTH_OF(steps)}};
    struct slice answer = dialogues[_i].answer;
    for (size_t split = 0; split <= answer.length; split++) {
        struct check_progress progress = {0};
        struct check_outcome finding = {.progress = &progress};
        exchange_check.write_request(&health, NULL, &progress.to_send);
        HOLDS(
            exchange_check.evaluate(&health, (struct slice){answer.data, split}, false, &finding) ||
            exchange_check.evaluate(&health, answer, true, &finding));
        HOLDS(finding.passed == (_i == 0));
        ck_assert_str_eq(finding.reason, dialogues[_i].reason);
        ck_assert_str_eq(text_string(&progress.to_send), dialogues[_i].sent);
        text_free(&progress.to_send);
    }
}
