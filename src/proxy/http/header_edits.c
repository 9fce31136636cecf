#include "proxy/http/header_edits.h"

static void copy_edits(header_edit_list *copy, const header_edit_list *edits, unsigned *values,
                       struct arena *arena)
{
    if (!ARENA_ARRAY(arena, *copy, edits->count))
        return;
    ARRAY_EACH (edit, *edits) {
        copy->items[copy->count++] =
            (struct header_edit){ARENA_JOIN(arena, edit->name), ARENA_JOIN(arena, edit->value),
                                 edit->kind, template_copy(edit->template, arena)};
        *values |= edit->template ? edit->template->values : 0;
    }
}

const struct compiled_edits *header_edits_compile(struct pipeline_builder *builder,
                                                  const struct header_edits *own)
{
    if (!own->section.is_present)
        return builder->inherited;
    struct arena *arena = builder->arena;
    struct compiled_edits *edits = arena_allocate(arena, 1, sizeof *edits);
    if (!edits)
        return NULL;
    edits->inherited = builder->inherited;
    edits->values = edits->inherited ? edits->inherited->values : 0;
    copy_edits(&edits->set, &own->set, &edits->values, arena);
    copy_edits(&edits->add, &own->add, &edits->values, arena);
    edits->remove = slice_list_copy(own->remove, arena);
    if (own->status.count > 0 && ARENA_ARRAY(arena, edits->status, own->status.count)) {
        ARRAY_EACH (range, own->status)
            edits->status.items[edits->status.count++] = *range;
    }
    return edits;
}

static void strip_own(const struct compiled_edits *edits, struct http_head *head)
{
    ARRAY_EACH (name, edits->remove) {
        if (memchr(name->data, '*', name->length))
            http_head_remove_matching(head, *name);
        else
            http_head_remove_alike(head, *name);
    }
    ARRAY_EACH (edit, edits->set)
        http_head_remove_alike(head, edit->name);
}

void header_edits_strip(const struct compiled_edits *edits, struct http_head *head)
{
    for (; edits; edits = edits->inherited)
        strip_own(edits, head);
}

/* A header whose values come out empty is not sent. A request needs a Host, so it keeps the
 * client's. */
static const char *add_fields(const header_edit_list *edits, struct http_head *head,
                              const struct value_source *source)
{
    const char *fault = NULL;
    ARRAY_EACH (edit, *edits) {
        struct slice value = edit->value;
        if (edit->template) {
            struct expansion expansion = template_expand(edit->template, source);
            fault = expansion.fault ? expansion.fault : fault;
            value = expansion.text;
            if (value.length == 0 && edit->kind == FIELD_HOST && !source->response)
                value = http_head_value(source->request->head, "Host");
            else if (value.length == 0)
                continue;
        }
        http_head_add(head, (struct http_field){edit->name, value, .kind = edit->kind});
    }
    return fault;
}

const char *header_edits_apply(const struct compiled_edits *edits, struct http_head *head,
                               const struct value_source *source)
{
    const char *fault =
        edits->inherited ? header_edits_apply(edits->inherited, head, source) : NULL;
    if (edits->status.count > 0 && !status_is_listed(&edits->status, head->status))
        return fault;
    if (!http_head_reserve(head, edits->set.count + edits->add.count, source->request->arena))
        return fault;
    strip_own(edits, head);
    const char *in_set = add_fields(&edits->set, head, source);
    const char *in_add = add_fields(&edits->add, head, source);
    return fault ? fault : in_set ? in_set : in_add;
}
