#include "limit/offenders.h"

#include "base/macros.h"

void offenders_record(struct offenders *offenders, uint64_t fingerprint, struct slice key)
{
    struct offender *lowest = offenders->items;
    for (struct offender *each = offenders->items; each < offenders->items + OFFENDERS; each++) {
        if (each->refusals > 0 && each->fingerprint == fingerprint) {
            each->score++;
            each->refusals++;
            return;
        }
        lowest = each->score < lowest->score ? each : lowest;
    }
    size_t length = MIN(key.length, sizeof lowest->key);
    *lowest = (struct offender){fingerprint, lowest->score + 1, 1, length, length < key.length, ""};
    memcpy(lowest->key, key.data, length);
}

void offenders_remove(struct offenders *offenders, uint64_t fingerprint)
{
    for (struct offender *each = offenders->items; each < offenders->items + OFFENDERS; each++) {
        if (each->fingerprint == fingerprint)
            *each = (struct offender){0};
    }
}
