#include "config/values/values.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Tools that rewrite YAML turn a bare "off" into "false", so all of its spellings count. */
static bool is_zero_word(const struct setting *setting, const char *text)
{
    if (!setting->zero_keyword)
        return false;
    return strcmp(setting->zero_keyword, "off") == 0 ? means_no(text)
                                                     : strcasecmp(text, setting->zero_keyword) == 0;
}

static bool is_number(const char *text, const char *also_allowed)
{
    text += *text == '-';
    return *text != '\0' && text[strspn(text, also_allowed)] == '\0';
}

static void read_count(struct reader *reader, const struct setting *setting,
                       const struct node *node, void *value)
{
    uint64_t number;
    if (is_zero_word(setting, node->text))
        *(unsigned *)value = 0;
    else if (slice_to_number(slice_of(node->text), &number) && (int64_t)number >= setting->min &&
             (int64_t)number <= setting->max)
        *(unsigned *)value = number;
    else
        reject_value(reader, setting, node,
                     "is %s; use a number from %" PRId64 " to %" PRId64 "%s%s",
                     is_number(node->text, "0123456789") ? "out of range" : "not a whole number",
                     setting->min, setting->max, setting->zero_keyword ? ", or " : "",
                     setting->zero_keyword ? setting->zero_keyword : "");
}

static void write_count(const struct setting *setting, const void *value, struct text *out)
{
    unsigned number = *(const unsigned *)value;
    if (number == 0 && setting->zero_keyword)
        text_add_string(out, setting->zero_keyword);
    else if (number >= setting->min)
        text_printf(out, "%u", number);
}

const struct value_type count_type = {sizeof(unsigned), "100", false, read_count, write_count};

static void read_duration(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    const char *or_off = setting->zero_keyword ? ", or off" : "";
    const char *shown = shown_value(reader->problems, node);
    nanos duration;
    if (is_zero_word(setting, node->text))
        *(nanos *)value = FOREVER;
    else if (is_number(node->text, "0123456789.") && node->text[0] != '-')
        reject_value(reader, setting, node, "needs a unit; write %ss or %sms%s", shown, shown,
                     or_off);
    else if (!duration_parse(slice_of(node->text), &duration))
        reject_value(reader, setting, node,
                     "is not a duration; write a number and a unit (ms, s, m, h or d), such as "
                     "250ms, 1.5s or 1m30s%s",
                     or_off);
    else if (duration < setting->min || duration > setting->max)
        reject_value(reader, setting, node, "is out of range; use %s to %s%s",
                     duration_format(setting->min).string, duration_format(setting->max).string,
                     or_off);
    else
        *(nanos *)value = duration;
}

static void write_duration(const struct setting *setting, const void *value, struct text *out)
{
    if (*(const nanos *)value >= setting->min)
        text_add_string(out, duration_format(*(const nanos *)value).string);
}

const struct value_type duration_type = {sizeof(nanos), "5s", false, read_duration, write_duration};

static void read_flag(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    if (means_yes(node->text) || means_no(node->text))
        *(bool *)value = means_yes(node->text);
    else
        reject_value(reader, setting, node, "is neither true nor false; write one of those");
}

static void write_flag(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    text_add_string(out, *(const bool *)value ? "true" : "false");
}

const struct value_type flag_type = {sizeof(bool), "true", false, read_flag, write_flag};

static const char *choice_at(const void *choices, size_t index)
{
    return ((const char *const *)choices)[index];
}

void report_unknown_choice(struct reader *reader, const struct setting *setting,
                           const struct node *node)
{
    char what[64];
    snprintf(what, sizeof what, strcmp(setting->name, "key") == 0 ? "kind of %s" : "%s",
             setting->name);
    report_unknown(reader->problems, node->position, what, shown_name(reader->problems, node),
                   choice_at, setting->choices);
}

static void read_choice(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    for (unsigned i = 0; setting->choices[i]; i++) {
        bool means_off = strcmp(setting->choices[i], "off") == 0 && means_no(node->text);
        bool means_on = strcmp(setting->choices[i], "on") == 0 && means_yes(node->text);
        if (means_off || means_on || strcmp(node->text, setting->choices[i]) == 0) {
            *(unsigned *)value = i;
            return;
        }
    }
    report_unknown_choice(reader, setting, node);
}

static void write_choice(const struct setting *setting, const void *value, struct text *out)
{
    text_add_string(out, setting->choices[*(const unsigned *)value]);
}

const struct value_type choice_type = {sizeof(unsigned), NULL, false, read_choice, write_choice};

static void read_rate(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    const char *shown = shown_value(reader->problems, node);
    struct rate rate;
    if (is_number(node->text, "0123456789") && node->text[0] != '-')
        reject_value(reader, setting, node, "needs a period; write %s/s or %s/m", shown, shown);
    else if (!rate_parse(slice_of(node->text), &rate))
        reject_value(reader, setting, node,
                     "is not a rate; write a whole count and a period, such as 100/s or 5/10s");
    else if (rate.count < 1 || rate.count > (uint64_t)setting->max || rate.period < MILLISECOND ||
             rate.period > 366 * DAY)
        reject_value(reader, setting, node,
                     "is out of range; use a count from 1 to %" PRId64
                     " and a period from 1ms to 366d",
                     setting->max);
    else
        *(struct rate *)value = rate;
}

static void write_rate(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const struct rate *rate = value;
    text_printf(out, "%" PRIu64 "/%s", rate->count, duration_format(rate->period).string);
}

const struct value_type rate_type = {sizeof(struct rate), "100/s", false, read_rate, write_rate};

static void read_size(struct reader *reader, const struct setting *setting, const struct node *node,
                      void *value)
{
    const char *or_off = setting->zero_keyword ? ", or off" : "";
    uint64_t size;
    if (is_zero_word(setting, node->text))
        *(uint64_t *)value = UINT64_MAX;
    else if (!size_parse(slice_of(node->text), &size))
        reject_value(reader, setting, node,
                     "is not a size; write bytes, or a number and a unit, such as 64KiB, 10MB or "
                     "1GiB%s",
                     or_off);
    else if ((int64_t)size < setting->min || (int64_t)size > setting->max)
        reject_value(reader, setting, node,
                     "is out of range; use %" PRId64 " to %" PRId64 " bytes%s", setting->min,
                     setting->max, or_off);
    else
        *(uint64_t *)value = size;
}

static void write_size(const struct setting *setting, const void *value, struct text *out)
{
    uint64_t size = *(const uint64_t *)value;
    if (size == UINT64_MAX)
        text_add_string(out, "off");
    else if ((int64_t)size >= setting->min)
        text_printf(out, "%" PRIu64, size);
}

const struct value_type size_type = {sizeof(uint64_t), "10MiB", false, read_size, write_size};

static void read_fraction(struct reader *reader, const struct setting *setting,
                          const struct node *node, void *value)
{
    if (!fraction_parse(slice_of(node->text), value))
        reject_value(reader, setting, node,
                     "is not a share; write one such as 20%% or 1/100, up to the whole");
}

static void write_fraction(const struct setting *setting UNUSED, const void *value,
                           struct text *out)
{
    const struct fraction *fraction = value;
    if (fraction->whole > 0)
        text_printf(out, "%u/%u", fraction->part, fraction->whole);
}

const struct value_type fraction_type = {sizeof(struct fraction), "1/10", false, read_fraction,
                                         write_fraction};

void write_slice(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    text_add(out, *(const struct slice *)value);
}

void write_string(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    const char *string = *(const char *const *)value;
    text_add_string(out, string ? string : "");
}

static void read_text(struct reader *reader, const struct setting *setting UNUSED,
                      const struct node *node, void *value)
{
    *(const char **)value = arena_copy(reader->arena, slice_of(node->text));
}

const struct value_type text_type = {sizeof(char *), "\"some text\"", false, read_text,
                                     write_string};

static void read_name_value(struct reader *reader, const struct setting *setting UNUSED,
                            const struct node *node, void *value)
{
    *(const char **)value = read_name(reader, node);
}

const struct value_type name_type = {sizeof(char *), "web1", false, read_name_value, write_string};

static void read_reference(struct reader *reader, const struct setting *setting UNUSED,
                           const struct node *node, void *value)
{
    *(struct reference *)value =
        (struct reference){.name = arena_copy(reader->arena, slice_of(node->text)), .node = node};
}

static void write_reference(const struct setting *setting, const void *value, struct text *out)
{
    write_string(setting, &((const struct reference *)value)->name, out);
}

const struct value_type reference_type = {sizeof(struct reference), "app", false, read_reference,
                                          write_reference};

static void read_file_mode(struct reader *reader, const struct setting *setting,
                           const struct node *node, void *value)
{
    const char *digits = node->text + (strncmp(node->text, "0o", 2) == 0 ? 2 : 0);
    unsigned long mode = is_number(digits, "01234567") ? strtoul(digits, NULL, 8) : 0;
    if (mode <= 0777 && (mode & 0600) == 0600)
        *(unsigned *)value = mode;
    else
        reject_value(reader, setting, node,
                     "is not a mode that lets the owner read and write; write it in octal, such as "
                     "0600 or 0660");
}

static void write_file_mode(const struct setting *setting UNUSED, const void *value,
                            struct text *out)
{
    text_printf(out, "%04o", *(const unsigned *)value);
}

const struct value_type file_mode_type = {sizeof(unsigned), "0660", false, read_file_mode,
                                          write_file_mode};

static const char *picker_name_at(const void *names UNUSED, size_t index)
{
    return picker_kinds[index] ? picker_kinds[index]->name : NULL;
}

static void read_picker(struct reader *reader, const struct setting *setting,
                        const struct node *node, void *value)
{
    for (size_t i = 0; picker_kinds[i]; i++) {
        if (strcmp(node->text, picker_kinds[i]->name) == 0) {
            *(const struct picker_kind **)value = picker_kinds[i];
            return;
        }
    }
    report_unknown(reader->problems, node->position, setting->name,
                   shown_name(reader->problems, node), picker_name_at, NULL);
}

static void write_picker(const struct setting *setting UNUSED, const void *value, struct text *out)
{
    text_add_string(out, (*(const struct picker_kind *const *)value)->name);
}

const struct value_type picker_type = {sizeof(void *), "p2c", false, read_picker, write_picker};
