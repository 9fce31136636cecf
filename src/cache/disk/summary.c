#include "cache/disk/summary.h"

#include <endian.h>

#include "base/digest.h"
#include "base/hash.h"
#include "cache/slicing.h"

#define SUFFIX ".object"
#define MAX_FOLDERS 8

/* With these, about one in 10,000 filters wrongly has an item, until a filter is at its longest. */
#define FILTER_BITS_PER_ITEM 24
#define FILTER_PROBES 6

/* A name is these numbers and then the filter's words, in hexadecimal and with dashes between. */
enum {
    KEY,
    NUMBER,
    SIZE,
    SOURCE,
    VARY,
    VARIANT,
    VERSION,
    OBJECT_KIND,
    STATE,
    FILTER
};

uint64_t summary_key_of(struct slice key)
{
    uint64_t hash;
    memcpy(&hash, digest_of(key).bytes, sizeof hash);
    return be64toh(hash);
}

uint32_t summary_hash_of(struct slice vary_or_variant)
{
    return vary_or_variant.length > 0 ? (uint32_t)hash_bytes(vary_or_variant) | 1 : 0;
}

struct summary summary_of(const struct object *object)
{
    struct slice key = object_text(object, TEXT_KEY);
    struct summary summary = {.key = summary_key_of(key),
                              .source = object->source,
                              .vary = summary_hash_of(object_text(object, TEXT_VARY)),
                              .variant = summary_hash_of(object_text(object, TEXT_VARIANT)),
                              .state =
                                  object->is_marked_stale ? FILE_IS_REFRESHED : FILE_IS_AS_WRITTEN};
    if (object_is_sliced(object)) {
        summary.kind = KIND_SLICED;
        summary.version = slicing_of(object).version;
    } else if (object_is_slice(object)) {
        summary.kind = KIND_SLICE;
        summary.version = slicing_version_in_key(key);
    }
    return summary;
}

/* Lists an item for each start of the URL that ends in a slash or a question mark, from its host
 * on. Returns how many there are. */
static size_t list_folders(struct slice url, uint64_t items[MAX_FOLDERS])
{
    size_t count = 0;
    for (size_t i = 0, seen = 0; i < url.length && count < MAX_FOLDERS; i++) {
        if (is_one_of(url.data[i], "/?") && ++seen > strlen("//"))
            items[count++] = hash_seeded((struct slice){url.data, i + 1}, 1);
    }
    return count;
}

static size_t bit_of(uint64_t item, int probe, size_t words)
{
    return (item >> 9 * probe) & (64 * words - 1);
}

static void add_to_filter(uint64_t *filter, size_t words, uint64_t item)
{
    for (int i = 0; i < FILTER_PROBES; i++) {
        size_t bit = bit_of(item, i, words);
        filter[bit / 64] |= 1ULL << bit % 64;
    }
}

uint8_t purge_filter_of(const struct object *object, uint64_t filter[MAX_FILTER_WORDS])
{
    uint64_t folders[MAX_FOLDERS];
    size_t folder_count = list_folders(object_text(object, TEXT_KEY), folders);
    size_t words = 1;
    while (words < MAX_FILTER_WORDS &&
           64 * words < FILTER_BITS_PER_ITEM * (folder_count + object->tag_count))
        words *= 2;
    memset(filter, 0, words * sizeof *filter);
    for (size_t i = 0; i < folder_count; i++)
        add_to_filter(filter, words, folders[i]);
    for (size_t i = 0; i < object->tag_count; i++)
        add_to_filter(filter, words, object_tag_entries(object)[i].tag);
    return words;
}

uint64_t purge_filter_item(const struct selector *selector)
{
    if (selector->kind == SELECT_TAG)
        return tag_id(selector->text);
    uint64_t folders[MAX_FOLDERS];
    size_t count = list_folders(selector->text, folders);
    return count > 0 ? folders[count - 1] : 0;
}

bool purge_filter_has(const uint64_t *filter, size_t words, uint64_t item)
{
    for (int i = 0; item != 0 && i < FILTER_PROBES; i++) {
        size_t bit = bit_of(item, i, words);
        if (!(filter[bit / 64] >> bit % 64 & 1))
            return false;
    }
    return true;
}

/* Every hit from disk needs a name, and printf would take most of a microsecond for it. */
static char *add_number(char *end, uint64_t number)
{
    char digits[16];
    size_t zeros = __builtin_clzll(number | 1) / 4;
    write_hex(number, digits);
    return mempcpy(end, digits + zeros, sizeof digits - zeros);
}

static char *add_subfolder(char *start, unsigned subfolder)
{
    return add_number(stpcpy(start, TIER_FOLDER "/"), subfolder);
}

struct file_name subfolder_name(unsigned subfolder)
{
    struct file_name name;
    *add_subfolder(name.string, subfolder) = '\0';
    return name;
}

struct file_name summary_name(const struct summary *summary, const uint64_t *filter)
{
    const uint64_t numbers[FILTER] = {
        [KEY] = summary->key,         [NUMBER] = summary->number,    [SIZE] = summary->size,
        [SOURCE] = summary->source,   [VARY] = summary->vary,        [VARIANT] = summary->variant,
        [VERSION] = summary->version, [OBJECT_KIND] = summary->kind, [STATE] = summary->state,
    };
    struct file_name name;
    char *end = add_subfolder(name.string, subfolder_of(summary->key));
    for (int i = 0; i < FILTER + summary->filter_words; i++) {
        *end++ = i == 0 ? '/' : '-';
        end = add_number(end, i < FILTER ? numbers[i] : filter[i - FILTER]);
    }
    memcpy(end, SUFFIX, sizeof SUFFIX);
    return name;
}

bool summary_parse(unsigned subfolder, const char *name, struct summary *summary,
                   uint64_t filter[MAX_FILTER_WORDS])
{
    uint64_t numbers[FILTER + MAX_FILTER_WORDS] = {0};
    size_t last = 0;
    for (const char *at = name; *at != '\0' && *at != '.'; at++) {
        if (*at != '-')
            numbers[last] = numbers[last] << 4 | (hex_digit_value(*at) & 15);
        else if (++last == LENGTH_OF(numbers))
            return false;
    }
    size_t words = last < FILTER ? 0 : last + 1 - FILTER;
    if (__builtin_popcountll(words) != 1 || numbers[NUMBER] == 0 || numbers[NUMBER] > INT64_MAX ||
        numbers[OBJECT_KIND] > KIND_SLICE || numbers[STATE] > FILE_IS_UNDATED)
        return false;
    *summary = (struct summary){
        numbers[KEY],     numbers[NUMBER],  numbers[SIZE],        numbers[SOURCE], numbers[VARY],
        numbers[VARIANT], numbers[VERSION], numbers[OBJECT_KIND], numbers[STATE],  words};
    memcpy(filter, numbers + FILTER, words * sizeof *filter);
    struct file_name proper = summary_name(summary, filter);
    return subfolder == subfolder_of(summary->key) &&
           strcmp(strrchr(proper.string, '/') + 1, name) == 0;
}
