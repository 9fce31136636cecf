#include "config/values/acme_name.h"

#include <ctype.h>

#include "config/values/values.h"

#define MAX_NAME_LENGTH 253
#define MAX_LABEL_LENGTH 63

static bool is_label(struct slice label)
{
    for (size_t i = 0; i < label.length; i++) {
        bool is_inside = i > 0 && i + 1 < label.length;
        if (!isalnum((unsigned char)label.data[i]) && !(label.data[i] == '-' && is_inside))
            return false;
    }
    return label.length > 0 && label.length <= MAX_LABEL_LENGTH;
}

/* A last label of digits would make it a mistyped address. */
static bool is_dns_name(struct slice name)
{
    if (name.length == 0 || name.length > MAX_NAME_LENGTH || name.data[name.length - 1] == '.')
        return false;
    struct slice label = name;
    for (struct slice rest = name; rest.length > 0;) {
        label = slice_split(&rest, '.');
        if (!is_label(label))
            return false;
    }
    uint64_t number;
    return !slice_to_number(label, &number);
}

static const char *fault_of(struct slice name)
{
    struct ip ip;
    if (memchr(name.data, '*', name.length))
        return "is a wildcard, which needs a DNS challenge; list each name, or put a wildcard "
               "certificate under 'certificates'";
    if (ip_parse(name, &ip))
        return "is an IP address; list DNS names, such as example.com";
    if (memchr(name.data, '/', name.length) || memchr(name.data, ':', name.length))
        return "has a scheme, a port or a path; write only the name, such as example.com";
    if (memchr(name.data, ',', name.length) || memchr(name.data, ' ', name.length))
        return "is not one name; write a list, such as [example.com, www.example.com]";
    if (!is_dns_name(name))
        return "is not a DNS name; write one such as example.com, with other scripts in their "
               "xn-- form";
    return NULL;
}

static void read_acme_name(struct reader *reader, const struct setting *setting,
                           const struct node *node, void *value)
{
    struct slice name = slice_of(node->text);
    name.length -= name.length > 0 && name.data[name.length - 1] == '.';
    const char *fault = fault_of(name);
    if (means_no(node->text) || means_yes(node->text))
        fault = "is not a name; list the site's names, such as [example.com], or remove acme";
    if (fault) {
        reject_value(reader, setting, node, "%s", fault);
        return;
    }
    char *copy = arena_copy(reader->arena, name);
    for (size_t i = 0; copy && i < name.length; i++)
        copy[i] = (char)tolower((unsigned char)copy[i]);
    *(const char **)value = copy;
}

const struct value_type acme_name_type = {sizeof(char *), "example.com", false, read_acme_name,
                                          write_string};
