#include "upstream/discovery/hosts.h"

#include "upstream/discovery/system_file.h"

static bool contains_name(struct slice names, struct slice name)
{
    for (struct slice word; (word = next_word(&names)).length > 0;) {
        if (slice_equal_any_case(word, name))
            return true;
    }
    return false;
}

bool hosts_find(struct slice hosts, struct slice name, record_list *found)
{
    while (hosts.length > 0) {
        struct slice line = slice_split(&hosts, '\n');
        line = slice_split(&line, '#');
        struct slice address = next_word(&line);
        struct dns_record record = {0};
        if (contains_name(line, name) && ip_parse(address, &record.ip) &&
            !records_add(found, record))
            return false;
    }
    return true;
}
