#include "shortlink/batch.h"

#include "shortlink/code.h"

#define MAX_SHOWN_LENGTH 100

void link_batch_init(struct link_batch *batch, const struct link_index *table, bool may_replace)
{
    *batch = (struct link_batch){table, .may_replace = may_replace};
    link_index_init(&batch->staged);
}

void link_batch_free(struct link_batch *batch)
{
    link_index_clear(&batch->staged);
}

void link_report_error(const char *noun, struct slice value, const char *fault, struct text *errors)
{
    text_printf(errors, "the %s '", noun);
    text_add_printable(errors, (struct slice){value.data, MIN(value.length, MAX_SHOWN_LENGTH)});
    text_printf(errors, "%s' %s\n", value.length > MAX_SHOWN_LENGTH ? "..." : "", fault);
}

static struct slice target_of(void *context, struct slice code)
{
    const struct link_batch *batch = context;
    const struct short_link *link = link_index_find(&batch->staged, code);
    if (!link)
        link = link_index_find(batch->table, code);
    return link ? short_link_url(link) : slice_of("");
}

static const char *stage(struct link_batch *batch, struct slice code, struct slice url,
                         uint64_t hits, const struct short_link **result)
{
    const struct short_link *staged = link_index_find(&batch->staged, code);
    const struct short_link *existing = staged ? staged : link_index_find(batch->table, code);
    if (existing && slice_equal(short_link_url(existing), url)) {
        batch->unchanged++;
        *result = existing;
        return NULL;
    }
    if (staged)
        return "has another URL on an earlier line; keep one of them";
    if (existing && !batch->may_replace)
        return "already leads to another URL; choose another code, or use --replace";
    if (!link_index_add(&batch->staged,
                        short_link_create(code, url, existing ? existing->hits : hits)))
        return "does not fit in memory";
    batch->replaced += existing != NULL;
    *result = link_index_find(&batch->staged, code);
    return NULL;
}

const struct short_link *link_batch_add(struct link_batch *batch, struct slice code,
                                        struct slice url, uint64_t hits, struct text *errors)
{
    struct arena arena = {0};
    struct generated_code generated = {0};
    const struct short_link *link = NULL;
    const char *fault = target_normalise(&url, &arena);
    if (!fault && code.length == 0 && !code_generate(url, target_of, batch, &generated))
        fault = "has had all its codes taken by other links; choose one for it";
    if (fault) {
        link_report_error("URL", url, fault, errors);
    } else {
        code = code.length > 0 ? code : slice_of(generated.string);
        if ((fault = code_normalise(&code, &arena)) ||
            (fault = stage(batch, code, url, hits, &link)))
            link_report_error("code", code, fault, errors);
    }
    arena_free(&arena);
    return link;
}
