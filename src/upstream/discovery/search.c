#include "upstream/discovery/search.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "upstream/discovery/system_file.h"

#define MAX_NDOTS 15

static void set_domains(struct search_list *list, struct slice words, size_t max)
{
    text_truncate(&list->domains, 0);
    list->count = 0;
    for (struct slice word; list->count < max && (word = next_word(&words)).length > 0;) {
        text_add(&list->domains, slice_from(word, word.data[0] == '.'));
        text_add(&list->domains, (struct slice){"", 1});
        list->count++;
    }
}

static void set_options(struct search_list *list, struct slice words)
{
    for (struct slice word; (word = next_word(&words)).length > 0;) {
        struct slice option = slice_split(&word, ':');
        uint64_t number;
        if (slice_is(option, "ndots") && slice_to_number(word, &number))
            list->ndots = MIN(number, MAX_NDOTS);
        list->no_tld_query |= slice_is(option, "no-tld-query");
    }
}

bool search_list_parse(struct search_list *list, const struct search_inputs *inputs)
{
    list->ndots = 1;
    for (struct slice rest = inputs->resolv_conf; rest.length > 0;) {
        struct slice line = slice_split(&rest, '\n');
        line.length = slice_length_before(line, "#;");
        struct slice keyword = next_word(&line);
        if (slice_trim(line).length == 0)
            continue;
        if (slice_is(keyword, "search"))
            set_domains(list, line, SIZE_MAX);
        else if (slice_is(keyword, "domain"))
            set_domains(list, line, 1);
        else if (slice_is(keyword, "options"))
            set_options(list, line);
    }
    const char *own_domain = strchr(inputs->host_name, '.');
    if (inputs->localdomain)
        set_domains(list, slice_of(inputs->localdomain), SIZE_MAX);
    else if (list->count == 0 && own_domain)
        set_domains(list, slice_of(own_domain), 1);
    if (inputs->res_options)
        set_options(list, slice_of(inputs->res_options));
    return !list->domains.failed;
}

bool search_list_load(struct search_list *list)
{
    char host_name[HOST_NAME_MAX + 1];
    struct text file = {0};
    bool ok =
        gethostname(host_name, sizeof host_name) == 0 &&
        system_file_read("/etc/resolv.conf", &file) &&
        search_list_parse(list, &(struct search_inputs){text_slice(&file), getenv("LOCALDOMAIN"),
                                                        getenv("RES_OPTIONS"), host_name});
    text_free(&file);
    return ok;
}

void search_list_free(struct search_list *list)
{
    text_free(&list->domains);
    *list = (struct search_list){0};
}

static const char *domain_at(const struct search_list *list, size_t index)
{
    const char *domain = list->domains.data;
    while (index-- > 0)
        domain += strlen(domain) + 1;
    return domain;
}

bool search_next(struct search *search, const struct search_list *list, const char *name)
{
    size_t length = strlen(name);
    unsigned dots = 0;
    for (size_t i = 0; i < length; i++)
        dots += name[i] == '.';
    size_t domains = length > 0 && name[length - 1] == '.' ? 0 : list->count;
    size_t turn_as_is = dots >= list->ndots ? 0 : domains;
    while (search->turn <= domains) {
        size_t turn = search->turn++;
        if (turn == turn_as_is && turn > 0 && dots == 0 && list->no_tld_query)
            continue;
        const char *domain = turn == turn_as_is ? "" : domain_at(list, turn - (turn > turn_as_is));
        search->has_domain = *domain != '\0';
        if (!search->has_domain && search->has_tried_as_is)
            continue;
        search->has_tried_as_is |= !search->has_domain;
        if (snprintf(search->full_name, FULL_NAME_SIZE, "%s%s%s", name,
                     search->has_domain ? "." : "", domain) < FULL_NAME_SIZE)
            return true;
    }
    return false;
}
