#include "proxy/http/header_edits.h"

static void copy_fields(header_list *copy, const header_list *fields, struct arena *arena)
{
    if (!ARENA_ARRAY(arena, *copy, fields->count))
        return;
    ARRAY_EACH (field, *fields) {
        copy->items[copy->count++] = (struct http_field){
            ARENA_JOIN(arena, field->name), ARENA_JOIN(arena, field->value), .kind = field->kind};
    }
}

const struct compiled_edits *header_edits_compile(struct pipeline_builder *builder,
                                                  const struct header_edits *own)
{
    if (!own->section.is_present)
        return builder->inherited;
    struct arena *arena = builder->arena;
    struct compiled_edits *edits = arena_allocate(arena, 1, sizeof *edits);
    if (!edits || !ARENA_ARRAY(arena, edits->remove, own->remove.count))
        return NULL;
    edits->listener = builder->inherited;
    copy_fields(&edits->set, &own->set, arena);
    copy_fields(&edits->add, &own->add, arena);
    ARRAY_EACH (name, own->remove)
        edits->remove.items[edits->remove.count++] = ARENA_JOIN(arena, *name);
    return edits;
}

static void strip_own(const struct compiled_edits *edits, struct http_head *head)
{
    ARRAY_EACH (name, edits->remove)
        http_head_remove_alike(head, *name);
    ARRAY_EACH (field, edits->set)
        http_head_remove_alike(head, field->name);
}

void header_edits_strip(const struct compiled_edits *edits, struct http_head *head)
{
    for (; edits; edits = edits->listener)
        strip_own(edits, head);
}

void header_edits_apply(const struct compiled_edits *edits, struct http_head *head,
                        struct arena *arena)
{
    if (edits->listener)
        header_edits_apply(edits->listener, head, arena);
    if (!http_head_reserve(head, edits->set.count + edits->add.count, arena))
        return;
    strip_own(edits, head);
    ARRAY_EACH (field, edits->set)
        http_head_add(head, *field);
    ARRAY_EACH (field, edits->add)
        http_head_add(head, *field);
}
