#include "shortlink/counter.h"

#include "base/macros.h"
#include "config/counter_code.h"

_Static_assert(MAX_COUNTER_CODE_LENGTH < GENERATED_CODE_LENGTH,
               "a counter must never reach the codes that are made from hashes");

struct counter_sequence counter_sequence_of(const struct links_config *config)
{
    struct counter_sequence sequence = {0, config->modulus, config->residue};
    counter_code_parse(slice_of(config->first_code), &sequence.first); /* checked at load */
    return sequence;
}

bool is_counter_code(struct slice code)
{
    return counter_code_parse(code, &(uint64_t){0});
}

static bool format_code(uint64_t number, struct generated_code *code)
{
    size_t length = 1;
    for (uint64_t rest = number; rest >= CODE_BASE; rest /= CODE_BASE)
        length++;
    if (length > MAX_COUNTER_CODE_LENGTH)
        return false;
    *code = (struct generated_code){0};
    for (; length > 0; number /= CODE_BASE)
        code->string[--length] = CODE_DIGITS[number % CODE_BASE];
    return true;
}

bool counter_take(struct link_counter *counter, struct counter_sequence sequence,
                  struct generated_code *code)
{
    uint64_t number = MAX(counter->next, sequence.first);
    number += (sequence.residue + sequence.modulus - number % sequence.modulus) % sequence.modulus;
    if (!format_code(number, code))
        return false;
    counter->next = number + 1;
    if (counter->next > counter->reserved)
        counter->reserved = number + (uint64_t)COUNTER_BATCH * sequence.modulus;
    return true;
}
