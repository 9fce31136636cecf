/* PCRE2's own match limit restarts at each starting position, and PCRE2 does not say how much of it
 * a match used. This file therefore counts steps itself, with a callout before each item of the
 * pattern. */
#include "route/regex.h"

#include <ctype.h>
#include <stdalign.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/macros.h"
#include "base/utf8.h"
#include "route/case.h"

#define MAX_HEAP_KIB 8192
#define USUAL_MATCH_MEMORY (22 << 10) /* PCRE2 starts each match with 20 KiB for backtracking */
#define WORK_PER_MATCH (24 * WORK_PER_STEP)
#define STARTS_WITH_A_BYTE 1 /* unnamed values of PCRE2_INFO_FIRSTCODETYPE */
#define STARTS_A_LINE 2

struct regex {
    pcre2_code *code;
    bool has_callouts; /* false if callouts made the pattern too large to compile */
    bool is_utf;
    bool is_tried_once;    /* the pattern starts with ^ or .*, and a subject is one line */
    unsigned search_speed; /* bytes per unit of work, while PCRE2 looks for a starting position */
    unsigned group_count;  /* with group 0 */
    unsigned name_count;
    unsigned name_size;
    const unsigned char
        *names; /* PCRE2's table; a row is a group's number in two bytes, and its name */
    struct required_trigrams trigrams;
    const struct regex *ignoring_case;
};

static void free_code(void *code)
{
    pcre2_code_free(code);
}

static uint32_t info_of(const pcre2_code *code, uint32_t what)
{
    uint32_t value = 0;
    pcre2_pattern_info(code, what, &value);
    return value;
}

static pcre2_code *compile_code(struct slice pattern, uint32_t options, struct text *error)
{
    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.length, options, &code, &offset, NULL);
    PCRE2_UCHAR message[256] = "";
    if (!compiled && error &&
        pcre2_get_error_message(code, message, sizeof message) != PCRE2_ERROR_BADDATA)
        text_printf(error, "%s, at character %zu", message,
                    utf8_count((struct slice){pattern.data, MIN(offset, pattern.length)}));
    return compiled;
}

/* `error` may be NULL. */
static struct regex *compile(struct slice pattern, uint32_t options, struct arena *arena,
                             struct text *error)
{
    pcre2_code *counted = compile_code(pattern, options | PCRE2_AUTO_CALLOUT, NULL);
    pcre2_code *code = counted ? counted : compile_code(pattern, options, error);
    if (!code || !arena_adopt(arena, code, free_code))
        return NULL;
    struct regex *regex = arena_take(arena, sizeof *regex);
    if (!regex)
        return NULL;
    uint32_t start = info_of(code, PCRE2_INFO_FIRSTCODETYPE);
    options = info_of(code, PCRE2_INFO_ALLOPTIONS);
    *regex = (struct regex){
        .code = code,
        .has_callouts = counted != NULL,
        .is_utf = options & PCRE2_UTF,
        .is_tried_once = (options & PCRE2_ANCHORED) || start == STARTS_A_LINE,
        .search_speed = start == STARTS_WITH_A_BYTE ? 64 : 2,
        .group_count = info_of(code, PCRE2_INFO_CAPTURECOUNT) + 1,
        .name_count = info_of(code, PCRE2_INFO_NAMECOUNT),
        .name_size = info_of(code, PCRE2_INFO_NAMEENTRYSIZE),
    };
    pcre2_pattern_info(code, PCRE2_INFO_NAMETABLE, (void *)&regex->names);
    return regex;
}

/* Collects the literal text that lies outside every group, from PCRE2's list of a pattern's items.
 * An item includes its quantifier, so "a?" is not a literal. */
struct literals {
    const char *pattern;
    bool is_utf;
    size_t next; /* where the previous item ended */
    int depth;
    struct text run;
    struct required_trigrams trigrams;
};

/* The literal byte that a pattern item matches, or 0 if the item is not a literal. In UTF mode k
 * and s do not count, since each also has a non-ASCII case. */
static char literal_of(struct slice item, bool is_utf)
{
    if (item.length == 2 && item.data[0] == '\\' && ispunct((unsigned char)item.data[1]))
        return item.data[1];
    if (item.length != 1 || (is_utf && strchr("kKsS", item.data[0])))
        return 0;
    return isalnum((unsigned char)item.data[0]) || strchr("/-_", item.data[0]) ? item.data[0] : 0;
}

/* Called for each item of the pattern. Returns 1, which ends the listing, at anything that could
 * let the pattern match without the literals collected. */
static int collect_literal(pcre2_callout_enumerate_block *block, void *context)
{
    struct literals *literals = context;
    struct slice item = {literals->pattern + block->pattern_position, block->next_item_length};
    if (block->pattern_position < literals->next) /* a repeated group is listed again */
        return 0;
    bool follows_a_gap = literals->next > 0 && block->pattern_position > literals->next;
    literals->next = block->pattern_position + item.length;
    char literal = literals->depth == 0 ? literal_of(item, literals->is_utf) : 0;
    if (literal) {
        text_add_repeated(&literals->run, literal, 1);
        return follows_a_gap;
    }
    trigrams_require(&literals->trigrams, text_slice(&literals->run));
    text_clear(&literals->run);
    if (slice_is(item, "(?i)") || slice_is(item, "(?-i)"))
        return follows_a_gap;
    bool opens = slice_starts_with(item, "(");
    literals->depth += opens - slice_starts_with(item, ")");
    return follows_a_gap || (opens && memchr(item.data, ')', item.length)) ||
           (literals->depth == 0 && slice_starts_with(item, "|"));
}

static struct required_trigrams find_trigrams(const struct regex *regex, const char *pattern)
{
    struct literals literals = {.pattern = pattern, .is_utf = regex->is_utf};
    bool is_sure = !strstr(pattern, "\\Q") && !strstr(pattern, "(?(") && !strstr(pattern, "(?C") &&
                   pcre2_callout_enumerate(regex->code, collect_literal, &literals) == 0 &&
                   literals.depth == 0 && !literals.run.failed;
    text_free(&literals.run);
    return is_sure ? literals.trigrams : (struct required_trigrams){0};
}

const struct regex *regex_compile(const char *pattern, struct arena *arena, struct text *error)
{
    struct slice written = slice_of(pattern);
    struct regex *regex = compile(written, 0, arena, error);
    if (!regex)
        return NULL;
    regex->trigrams = find_trigrams(regex, pattern);

    /* Without (*UTF), PCRE2 ignores case only in ASCII, so the pattern is folded like the subject.
     * Folding can put a range out of order; the pattern is then compiled as written. */
    if (!regex->is_utf)
        regex->ignoring_case =
            compile(case_fold_unicode(written, arena), PCRE2_CASELESS, arena, NULL);
    if (!regex->ignoring_case)
        regex->ignoring_case = compile(written, PCRE2_CASELESS, arena, error);
    return regex->ignoring_case ? regex : NULL;
}

const struct regex *regex_ignoring_case(const struct regex *regex)
{
    return regex->ignoring_case;
}

struct required_trigrams regex_trigrams(const struct regex *regex)
{
    return regex->trigrams;
}

const char *regex_group_name(const struct regex *regex, size_t index)
{
    return index < regex->name_count ? (const char *)regex->names + index * regex->name_size + 2
                                     : NULL;
}

bool regex_has_group(const struct regex *regex, const char *name)
{
    uint64_t number;
    if (slice_to_number(slice_of(name), &number))
        return number < regex->group_count;
    return pcre2_substring_nametable_scan(regex->code, (PCRE2_SPTR)name, NULL, NULL) !=
           PCRE2_ERROR_NOSUBSTRING;
}

/* Where a match puts its groups. */
struct capture {
    regex_groups *groups;
    struct arena *arena;
};

static void keep_groups(const struct regex *regex, struct slice subject, pcre2_match_data *match,
                        const struct capture *capture)
{
    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(match);
    regex_groups *groups = capture->groups;
    if (!ARENA_ARRAY(capture->arena, *groups, regex->group_count))
        return;
    for (; groups->count < regex->group_count; offsets += 2) {
        bool is_set = offsets[0] != PCRE2_UNSET && offsets[0] < offsets[1];
        struct slice text = {subject.data + (is_set ? offsets[0] : 0),
                             is_set ? offsets[1] - offsets[0] : 0};
        groups->items[groups->count++].text = ARENA_JOIN(capture->arena, text);
    }
    for (size_t i = 0; i < regex->name_count; i++) {
        const unsigned char *row = regex->names + i * regex->name_size;
        groups->items[row[0] << 8 | row[1]].name =
            ARENA_JOIN(capture->arena, slice_of(regex_group_name(regex, i)));
    }
}

struct progress {
    struct routing_work *work;
    size_t position;
    size_t start;
};

/* Charges one step of a match. One item, such as [a-z]+, can cross the whole subject, so the
 * distance moved is charged too. */
static int count_step(pcre2_callout_block *block, void *context)
{
    struct progress *progress = context;
    size_t work = WORK_PER_STEP;
    if (block->start_match != progress->start)
        work += 2 * WORK_PER_STEP;
    else if (block->current_position > progress->position)
        work += (block->current_position - progress->position) / 2;
    else if (block->callout_flags & PCRE2_CALLOUT_BACKTRACK)
        work += WORK_PER_STEP;
    progress->position = block->current_position;
    progress->start = block->start_match;
    return routing_work_spend(progress->work, work) ? 0 : PCRE2_ERROR_CALLOUT;
}

static void *take_from_arena(size_t size, void *arena)
{
    return arena_take(arena, size);
}

static void leave_to_arena(void *memory UNUSED, void *arena UNUSED)
{
}

/* `capture` may be NULL. */
static int run(const struct regex *regex, struct slice subject, struct routing_work *work,
               const struct capture *capture)
{
    size_t searched = regex->is_tried_once ? 0 : subject.length;
    size_t checked = regex->is_utf ? subject.length : 0;
    if (!routing_work_spend(work, WORK_PER_MATCH + searched / regex->search_speed + checked))
        return PCRE2_ERROR_MATCHLIMIT;
    size_t steps = routing_work_left(work) / WORK_PER_STEP;
    if (!regex->has_callouts) {
        steps /= searched + 1;
        work->spent += MAX_ROUTING_WORK / 64; /* a guess, since steps are not counted */
    }
    struct progress progress = {.work = work};
    alignas(max_align_t) char storage[USUAL_MATCH_MEMORY];
    struct arena arena = arena_over(storage, sizeof storage);
    pcre2_general_context *memory =
        pcre2_general_context_create(take_from_arena, leave_to_arena, &arena);
    pcre2_match_context *limits = pcre2_match_context_create(memory);
    pcre2_match_data *scratch = pcre2_match_data_create(capture ? regex->group_count : 1, memory);
    int outcome = PCRE2_ERROR_NOMEMORY;
    if (limits && scratch) {
        pcre2_set_callout(limits, count_step, &progress);
        pcre2_set_match_limit(limits, steps);
        pcre2_set_heap_limit(limits, MAX_HEAP_KIB);
        outcome = pcre2_match(regex->code, (PCRE2_SPTR)subject.data, subject.length, 0, 0, scratch,
                              limits);
    }
    if (outcome > 0 && capture)
        keep_groups(regex, subject, scratch, capture);
    arena_free(&arena);
    return outcome;
}

/* Matches with each invalid UTF-8 byte replaced by U+FFFD. Treating such a subject as no match
 * would let /admin/%FF evade ^/admin/.*$. */
static int run_repaired(const struct regex *regex, struct slice subject, struct routing_work *work,
                        const struct capture *capture)
{
    struct text repaired = {0};
    work->spent += subject.length * WORK_PER_STEP;
    while (subject.length > 0) {
        size_t length = utf8_character_length(subject);
        text_add(&repaired, length > 0 ? (struct slice){subject.data, length} : slice_of("\ufffd"));
        subject = slice_from(subject, MAX(length, 1));
    }
    int outcome =
        repaired.failed ? PCRE2_ERROR_NOMEMORY : run(regex, text_slice(&repaired), work, capture);
    text_free(&repaired);
    return outcome;
}

static enum regex_result match(const struct regex *regex, struct slice subject,
                               struct routing_work *work, const struct capture *capture)
{
    int outcome = run(regex, subject, work, capture);
    if (outcome <= PCRE2_ERROR_UTF8_ERR1 && outcome >= PCRE2_ERROR_UTF8_ERR21)
        outcome = run_repaired(regex, subject, work, capture);
    if (outcome >= 0)
        return REGEX_MATCH;
    return outcome == PCRE2_ERROR_NOMATCH ? REGEX_NO_MATCH : REGEX_LIMIT_EXCEEDED;
}

enum regex_result regex_match(const struct regex *regex, struct slice subject,
                              struct routing_work *work)
{
    return match(regex, subject, work, NULL);
}

enum regex_result regex_capture(const struct regex *regex, struct slice subject,
                                struct routing_work *work, regex_groups *groups,
                                struct arena *arena)
{
    return match(regex, subject, work, &(struct capture){groups, arena});
}
