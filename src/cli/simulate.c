/* `evenkeel simulate`: runs one modelled workload under each picker that suits a pool, and prints a
 * comparison. */
#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "cli/model/model.h"
#include "cli/scenario.h"
#include "observe/grid.h"

#define MAX_PICKERS 32
#define MAX_BAR_WIDTH 30

struct picker_comparison {
    const struct invocation *invocation;
    const struct pool_config *pool;
    struct simulate_options options;
    size_t count;
    struct picker_run {
        const struct picker_kind *kind;
        struct workload_result outcome;
    } items[MAX_PICKERS];
};

/* Loads the file again, keeps only the simulated pool, and gives that pool the picker `kind`. */
static struct config *config_for(const struct picker_comparison *comparison,
                                 const struct picker_kind *kind)
{
    struct text messages = {0};
    struct config *config =
        config_load(flag_value(comparison->invocation, "config"), NULL, &messages);
    text_free(&messages);
    struct pool_config *pool =
        config ? find_pool_or_report(config, comparison->pool->section.name) : NULL;
    if (!pool || pool->backends.count != comparison->pool->backends.count) {
        config_release(config);
        return NULL;
    }
    config->listeners.count = 0;
    config->pools.items = pool;
    config->pools.count = 1;
    pool->balance = kind;
    pool->fallback_pool.name = NULL;
    /* A DNS name counts as one backend, however many addresses it has. */
    ARRAY_EACH (backend, pool->backends)
        backend->address.host = NULL;
    pool->subset = kind->uses_key ? 0 : pool->subset;
    pool->bounded_load = kind->uses_key ? pool->bounded_load : 0;
    return config;
}

static bool simulate_picker(const struct picker_comparison *comparison, struct picker_run *run)
{
    size_t count = comparison->options.balancers;
    struct model *models = calloc(count, sizeof *models);
    const struct pool **pools = calloc(count, sizeof(const struct pool *));
    struct random random = {comparison->options.scenario.seed};
    bool ok = models && pools;
    size_t started = 0;
    for (struct config *config; ok && started < count; started++) {
        ok = (config = config_for(comparison, run->kind)) != NULL;
        if (!ok)
            break;
        ok = model_start(&models[started], config, random_next(&random));
        pools[started] = ok ? models[started].runtime.current->pools.items : NULL;
        if (ok) /* real daemons start at different backends */
            pools[started]->state->cursors[TIER_MAIN] = (uint32_t)random_next(&random);
    }
    ok = ok && workload_run(&comparison->options.scenario, pools, count, &run->outcome);
    while (started > 0)
        model_finish(&models[--started]);
    free(models);
    free(pools);
    return ok;
}

/* The range picker applies only if the pool already uses it. The picker `first` also applies if
 * backends have max_connections. */
static bool is_applicable(const struct pool_config *pool, const struct picker_kind *kind)
{
    size_t total = 0;
    ARRAY_EACH (backend, pool->backends)
        total += backend->weight;
    if (kind->max_total_weight > 0 && total > kind->max_total_weight)
        return false;
    return kind == pool->balance || !kind->has_no_shares ||
           (kind == &first_picker && pool->backends.items[0].max_connections > 0);
}

static bool choose_pickers(struct picker_comparison *comparison)
{
    const struct invocation *invocation = comparison->invocation;
    for (const struct picker_kind *const *each = picker_kinds; *each; each++) {
        bool is_own = strcmp((*each)->name, comparison->pool->balance->name) == 0;
        const struct picker_kind *kind = is_own ? comparison->pool->balance : *each;
        if (is_applicable(comparison->pool, kind) && flag_selects(invocation, "picker", kind->name))
            comparison->items[comparison->count++].kind = kind;
    }
    ARRAY_EACH (given, invocation->flags) {
        bool is_chosen = strcmp(given->flag->name, "picker") != 0;
        ARRAY_EACH (run, *comparison)
            is_chosen |= strcmp(run->kind->name, given->value) == 0;
        if (is_chosen)
            continue;
        usage_error(invocation->command,
                    "'%s' is no picker for this pool; leave out --picker to see them all",
                    given->value);
        return false;
    }
    return true;
}

static void write_json(const struct picker_comparison *comparison, struct text *out)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    json_put_string(&json, "pool", comparison->pool->section.name);
    json_open(&json, "pickers", '{');
    ARRAY_EACH (run, *comparison) {
        json_open(&json, run->kind->name, '{');
        json_put_real(&json, "mean_ms", run->outcome.mean * 1e3);
        json_put_real(&json, "p50_ms", run->outcome.p50 * 1e3);
        json_put_real(&json, "p99_ms", run->outcome.p99 * 1e3);
        json_put_real(&json, "imbalance", run->outcome.imbalance);
        json_put_real(&json, "error_rate", run->outcome.error_rate);
        json_put_real(&json, "shed_rate", run->outcome.shed_rate);
        json_put_real(&json, "gave_up_rate", run->outcome.gave_up_rate);
        json_put_real(&json, "high_priority_error_rate", run->outcome.high_priority_error_rate);
        json_put_real(&json, "goodput", run->outcome.goodput);
        json_put_count(&json, "most_held", run->outcome.most_held);
        json_put_real(&json, "recovery_ms", run->outcome.recovery * 1e3);
        json_close(&json, '}');
    }
    json_close(&json, '}');
    json_close(&json, '}');
    text_add_string(out, "\n");
}

/* A bar stops at ten times the best p99, so that one very bad picker does not shrink the others. */
static void write_table(const struct picker_comparison *comparison, struct text *out)
{
    double best = INFINITY;
    double worst = 0;
    ARRAY_EACH (run, *comparison) {
        best = fmin(best, run->outcome.p99);
        worst = fmax(worst, run->outcome.p99);
    }
    double full = fmin(worst, 10 * best);
    struct grid grid = {.alignment = "lrrrrl"};
    grid_add(&grid, "PICKER\tP50 MS\tP99 MS\tIMBALANCE\tERRORS\tP99");
    ARRAY_EACH (run, *comparison) {
        const struct workload_result *outcome = &run->outcome;
        char bar[MAX_BAR_WIDTH + 2] = "";
        if (isnan(outcome->p99)) {
            grid_add(&grid, "%s\t-\t-\t-\t100.00%%\t", run->kind->name);
            continue;
        }
        memset(bar, '#', (size_t)ceil(fmin(1, outcome->p99 / full) * MAX_BAR_WIDTH));
        grid_add(&grid, "%s%s\t%.1f\t%.1f\t%.2f\t%.2f%%\t%s%s", run->kind->name,
                 run->kind == comparison->pool->balance ? " *" : "", outcome->p50 * 1e3,
                 outcome->p99 * 1e3, outcome->imbalance, outcome->error_rate * 100, bar,
                 outcome->p99 > full ? ">" : "");
    }
    grid_finish(&grid, out);
    text_add_string(
        out, "* is the pool's own. Imbalance is the most that a backend got, over its share.\n");
}

static void add_figure(struct grid *grid, double figure, const char *unit)
{
    if (isnan(figure))
        grid_add(grid, "-");
    else
        grid_add(grid, "%.1f%s", figure, unit);
}

static void write_surge_table(const struct picker_comparison *comparison, struct text *out)
{
    struct grid grid = {.alignment = "lrrrrrrr"};
    grid_add(&grid, "PICKER\tGOODPUT\tSHED\tGAVE UP\tHIGH LOST\tP99 MS\tMOST HELD\tRECOVERY");
    ARRAY_EACH (run, *comparison) {
        const struct workload_result *outcome = &run->outcome;
        grid_add(&grid, "%s%s", run->kind->name,
                 run->kind == comparison->pool->balance ? " *" : "");
        add_figure(&grid, outcome->goodput * 100, "%");
        add_figure(&grid, outcome->shed_rate * 100, "%");
        add_figure(&grid, outcome->gave_up_rate * 100, "%");
        add_figure(&grid, outcome->high_priority_error_rate * 100, "%");
        add_figure(&grid, outcome->p99 * 1e3, "");
        grid_add(&grid, "%u", outcome->most_held);
        add_figure(&grid, outcome->recovery, "s");
    }
    grid_finish(&grid, out);
    text_add_string(out, "* is the pool's own. Goodput is the requests of the surge that were "
                         "answered in time, over the capacity.\n");
}

static enum exit_status compare_pickers(const struct invocation *invocation, struct config *config)
{
    struct picker_comparison comparison = {
        invocation, find_pool_or_report(config, invocation->operands.items[0]), .count = 0};
    if (!comparison.pool)
        return EXIT_FAILED;
    struct backend_scenario *backends =
        arena_allocate(&config->arena, comparison.pool->backends.count, sizeof *backends);
    if (!backends)
        return fail("out of memory");
    if (!simulate_options_read(invocation, comparison.pool, backends, &comparison.options) ||
        !choose_pickers(&comparison))
        return EXIT_USAGE;
    ARRAY_EACH (run, comparison) {
        if (!simulate_picker(&comparison, run))
            return fail(
                "memory ran out, or the file changed meanwhile; use fewer requests or balancers");
    }
    struct text out = {0};
    if (flag_value(invocation, "json"))
        write_json(&comparison, &out);
    else if (comparison.options.scenario.surge > 0)
        write_surge_table(&comparison, &out);
    else
        write_table(&comparison, &out);
    return print_result(&out);
}

static enum exit_status simulate(const struct invocation *invocation)
{
    if (invocation->operands.count != 1)
        return usage_error(invocation->command, "name one pool");
    struct config *config = load_and_report(flag_value(invocation, "config"), CONFIG_TO_INSPECT);
    enum exit_status status = config ? compare_pickers(invocation, config) : EXIT_FAILED;
    config_release(config);
    return status;
}

const struct command simulate_command = {
    .name = "simulate",
    .synopsis = "-c FILE POOL [OPTION]...",
    .summary = "Compare pickers on a modelled workload",
    .flags =
        (const struct flag[]){
            CONFIG_FLAG,
            {"utilisation", 0, "U", "Arrivals as a share of the pool's capacity (0.7)"},
            {"slots", 0, "N", "Requests that a backend serves at once (4)"},
            {"service-time", 0, "TIME", "The mean time to serve one (10ms)"},
            {"spread", 0, "SIGMA", "Sigma of lognormal service times (0.5), or 'exponential'"},
            {"slow", 0, "WHO[=TIMES]", "Make a backend, or the first few, slower (10 times)"},
            {"failing", 0, "WHO[=SHARE]", "Make them fail at once, for this share of requests (1)"},
            {"frozen", 0, "WHO", "Make them stop answering after the warm-up"},
            {"surge", 0, "U", "After the warm-up, raise the utilisation to this for a while"},
            {"surge-time", 0, "TIME", "How long the surge lasts (10s)"},
            {"patience", 0, "TIME", "When clients give up (never; 1s with --surge or --frozen)"},
            {"high-priority", 0, "SHARE", "The share of requests that have high priority (0)"},
            {"report-delay", 0, "TIME", "Have backends report their load this often (never)"},
            {"skew", 0, "S", "The Zipf exponent of the keys' popularity (0)"},
            {"balancers", 0, "N", "Daemons that share the pool (1)"},
            {"requests", 0, "N", "Arrivals, of which the first fifth is discarded (100000)"},
            {"seed", 0, "N", "Seed for the random numbers (1)"},
            {"picker", 0, "NAME", "Run only this picker; may be repeated"},
            {"json", 0, NULL, "Print JSON"},
            {0},
        },
    .needs_config = true,
    .takes_operands = true,
    .run = simulate,
};
