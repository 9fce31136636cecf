#include "config/values/syslog.h"

#include "config/values/values.h"

#define TAG_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static void read_tag(struct reader *reader, const struct setting *setting, const struct node *node,
                     void *value)
{
    size_t length = strspn(node->text, TAG_CHARACTERS);
    if (length == 0 || length > SYSLOG_MAX_TAG_LENGTH || node->text[length] != '\0')
        reject_value(reader, setting, node,
                     "is not a syslog tag; use 1 to %d letters, digits, dots, - and _",
                     SYSLOG_MAX_TAG_LENGTH);
    else
        *(const char **)value = arena_copy(reader->arena, slice_of(node->text));
}

const struct value_type syslog_tag_type = {sizeof(char *), "evenkeel", false, read_tag,
                                           write_string};
