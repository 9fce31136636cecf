/* Prints what a whole pick costs under each picker, in nanoseconds of CPU: selecting a
 * backend, reporting its outcome and releasing the lease. usage: pick-cost SCRATCH_FILE SECONDS */
#include <stdio.h>
#include <stdlib.h>

#include "cli/model/model.h"

#define KEYS 65536
#define BATCH 64

static char keys[KEYS][8];

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct config *pool_of(const char *path, const struct picker_kind *kind, unsigned size)
{
    FILE *file = fopen(path, "w");
    if (!file)
        return NULL;
    fprintf(file, "pools:\n app:\n  balance: %s\n  backends:\n", kind->name);
    for (unsigned i = 0; i < size; i++) {
        fprintf(file, "  - address: 127.0.0.1:%u\n", 10000 + i);
        if (kind == &range_picker)
            fprintf(file, "    range: %u-%u\n", i * KEYS / size, (i + 1) * KEYS / size - 1);
    }
    struct text messages = {0};
    struct config *config = fclose(file) == 0 ? config_load(path, NULL, &messages) : NULL;
    fputs(text_string(&messages), stderr);
    text_free(&messages);
    return config;
}

static double cost_in(const struct pool *pool, double seconds)
{
    struct random random = {1};
    double start = cpu_seconds();
    size_t picks = 0;
    while (cpu_seconds() - start < seconds) {
        for (size_t end = picks + MAX(BATCH, picks / 8); picks < end; picks++) {
            struct selection selection;
            selection_init(&selection, NULL, NULL, random_next(&random));
            selection.key = slice_of(keys[picks * 40503 % KEYS]);
            if (selection_submit(&selection, pool, SECOND) != SELECTION_GRANTED)
                exit(EXIT_FAILURE);
            lease_report(&selection.lease, OUTCOME_SERVED, MILLISECOND, NULL, SECOND);
            lease_release(&selection.lease, SECOND);
        }
    }
    return (cpu_seconds() - start) * 1e9 / (double)picks;
}

int main(int count, char **arguments)
{
    static const unsigned sizes[] = {10, 1000, 10000};
    if (count != 3)
        return EXIT_FAILURE;
    for (unsigned i = 0; i < KEYS; i++)
        snprintf(keys[i], sizeof keys[i], "%u", i);
    for (const struct picker_kind *const *kind = picker_kinds; *kind; kind++) {
        printf("%s", (*kind)->name);
        for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
            struct config *config = pool_of(arguments[1], *kind, sizes[i]);
            struct model model;
            if (!config || !model_start(&model, config, 0))
                return EXIT_FAILURE;
            printf(" %.0f", cost_in(model_pool(&model, "app"), strtod(arguments[2], NULL)));
            model_finish(&model);
        }
        putchar('\n');
    }
    return EXIT_SUCCESS;
}
