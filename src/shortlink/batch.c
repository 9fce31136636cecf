#include "shortlink/batch.h"

#define MAX_SHOWN_LENGTH 100

void link_batch_init(struct link_batch *batch, struct link_contents *table, struct link_rules rules)
{
    *batch = (struct link_batch){table, .rules = rules};
    link_contents_init(&batch->staged);
    batch->staged.counter = table->counter;
}

void link_batch_free(struct link_batch *batch)
{
    link_contents_clear(&batch->staged);
}

void link_report_error(const char *noun, struct slice value, const char *fault, struct text *errors)
{
    text_printf(errors, "the %s '", noun);
    text_add_printable(errors, (struct slice){value.data, MIN(value.length, MAX_SHOWN_LENGTH)});
    text_printf(errors, "%s' %s\n", value.length > MAX_SHOWN_LENGTH ? "..." : "", fault);
}

static struct short_link *find_link(const struct link_batch *batch, struct slice code)
{
    struct short_link *link = link_index_find(&batch->staged.links, code);
    return link ? link : link_index_find(&batch->table->links, code);
}

static struct slice target_of(void *batch, struct slice code)
{
    const struct short_link *link = find_link(batch, code);
    return link ? short_link_url(link) : slice_of("");
}

static bool is_taken(const struct link_batch *batch, struct slice code)
{
    return find_link(batch, code) || link_index_find(&batch->table->removed, code) ||
           link_index_find(&batch->staged.removed, code);
}

/* Finds the URL's code among those that a counter can give. Returns false if memory ran out. */
static bool find_by_url(struct link_batch *batch, struct slice url, struct short_link **link)
{
    struct short_link *stored, *staged;
    if (!url_index_find(&batch->table->urls, &batch->table->links, url, &stored) ||
        !url_index_find(&batch->staged.urls, &batch->staged.links, url, &staged))
        return false;
    bool is_replaced = stored && find_link(batch, short_link_code(stored)) != stored;
    *link = preferred_link(is_replaced ? NULL : stored, staged);
    return true;
}

/* Chooses the code for a URL that comes without one, or returns a fault. A code that the URL has
 * from a counter or a hash comes first, however codes are made now. */
static const char *generate(struct link_batch *batch, struct slice url, struct generated_code *code)
{
    struct short_link *known = NULL;
    if (uses_counter(batch->table, batch->rules.codes) && !find_by_url(batch, url, &known))
        return NO_MEMORY;
    if (!known || !known->is_given) {
        bool has_hash = code_generate(url, target_of, batch, code);
        if (batch->rules.codes == LINK_CODES_HASH)
            return has_hash ? NULL
                            : "has had all its codes taken by other links; choose one for it";
        if (has_hash && find_link(batch, slice_of(code->string)))
            return NULL;
    }
    batch->staged.counter.is_used = true;
    if (known) {
        *code = (struct generated_code){0};
        memcpy(code->string, known->bytes, known->code_length);
        return NULL;
    }
    while (counter_take(&batch->staged.counter, batch->rules.sequence, code)) {
        if (!is_taken(batch, slice_of(code->string)))
            return NULL;
    }
    return "gets no code, since the counter has reached its end; choose one, or use 'codes: hash'";
}

static struct short_link *stage_new(struct link_batch *batch, struct slice code, struct slice url,
                                    uint64_t hits)
{
    struct short_link *link = short_link_create(code, url, hits);
    if (!link_index_add(&batch->staged.links, link))
        return NULL;
    url_index_replace(&batch->staged.urls, NULL, link);
    return link;
}

static const char *stage(struct link_batch *batch, struct slice code, struct slice url,
                         uint64_t hits, struct short_link **result)
{
    struct short_link *existing = find_link(batch, code);
    if (existing && slice_equal(short_link_url(existing), url)) {
        batch->unchanged++;
        *result = existing;
        return NULL;
    }
    if (link_index_find(&batch->staged.links, code))
        return "has another URL on an earlier line; keep one of them";
    if (existing && !batch->rules.may_replace)
        return "already leads to another URL; choose another code, or use --replace";
    if (!existing && !batch->rules.may_replace && uses_counter(batch->table, batch->rules.codes) &&
        link_index_find(&batch->table->removed, code))
        return "was removed, and people may still have it; choose another code, or use --replace";
    *result = stage_new(batch, code, url, existing ? existing->hits : hits);
    if (!*result)
        return NO_MEMORY;
    batch->replaced += existing != NULL;
    batch->added += existing == NULL;
    return NULL;
}

/* Marks the link as the one that its URL keeps. If it is in the table, a copy takes the mark to the
 * file. */
static const char *mark_as_given(struct link_batch *batch, struct short_link **link)
{
    struct slice code = short_link_code(*link);
    if ((*link)->is_given || !is_counter_code(code))
        return NULL;
    if (!link_index_find(&batch->staged.links, code))
        *link = stage_new(batch, code, short_link_url(*link), (*link)->hits);
    if (!*link)
        return NO_MEMORY;
    (*link)->is_given = true;
    return NULL;
}

const struct short_link *link_batch_add(struct link_batch *batch, struct slice code,
                                        struct slice url, uint64_t hits, struct text *errors)
{
    struct arena arena = {0};
    struct generated_code generated = {0};
    struct short_link *link = NULL;
    bool is_chosen = code.length > 0;
    const char *fault = target_normalise(&url, &arena);
    if (fault || (!is_chosen && (fault = generate(batch, url, &generated)))) {
        link_report_error("URL", url, fault, errors);
    } else {
        code = is_chosen ? code : slice_of(generated.string);
        if ((fault = code_normalise(&code, &arena)) ||
            (fault = stage(batch, code, url, hits, &link)) ||
            (!is_chosen && (fault = mark_as_given(batch, &link))))
            link_report_error("code", code, fault, errors);
    }
    arena_free(&arena);
    return link;
}

bool link_batch_add_removed(struct link_batch *batch, struct slice code, struct text *errors)
{
    batch->staged.counter.is_used = true;
    bool is_added = link_contents_add_removed(&batch->staged, code);
    if (!is_added)
        link_report_error("code", code, NO_MEMORY, errors);
    return is_added;
}
