#include "unit.h"
#include "upstream/discovery/search.h"

static const struct {
    const char *about;
    const char *resolv_conf;
    const char *localdomain;
    const char *name;
    const char *tried;
} searches[] = {
    {"no list: the host's own domain", "", NULL, "a", "a.home a "},
    {"an empty LOCALDOMAIN turns the search off", "search x", "", "a", "a "},
    {"the last line wins", "search x y\ndomain z w\n", NULL, "a", "a.z a "},
    {"a line without domains is ignored", "search x\nsearch \n", NULL, "a", "a.x a "},
    {"comments", "#search x\nsearch y ; z\n;search x", NULL, "a", "a.y a "},
    {"tabs and CRLF", "search\tx \t y\r\n", NULL, "a", "a.x a.y a "},
    {"the root is tried once, in its place", "search x . y", NULL, "a", "a.x a a.y "},
    {"enough dots", "search x", NULL, "a.b", "a.b a.b.x "},
    {"ndots:0", "search x\noptions ndots:0", NULL, "a", "a a.x "},
    {"an ndots that is no number", "search x\noptions ndots:", NULL, "a", "a.x a "},
    {"a final dot", "search x\noptions ndots:5", NULL, "a.", "a. "},
    {"no-tld-query spares a name with a dot", "search x\noptions no-tld-query ndots:3", NULL, "a.b",
     "a.b.x a.b "},
};

static void list_tries(const struct search_inputs *inputs, const char *name, struct text *tried)
{
    struct search_list list = {0};
    ck_assert(search_list_parse(&list, inputs));
    for (struct search search = {0}; search_next(&search, &list, name);)
        text_printf(tried, "%s ", search.full_name);
    search_list_free(&list);
}

TEST_EACH(a_name_is_tried_in_the_order_of_resolv_conf, searches)
{
    struct text tried = {0};
    list_tries(&(struct search_inputs){slice_of(searches[_i].resolv_conf), searches[_i].localdomain,
                                       .host_name = "machine.home"},
               searches[_i].name, &tried);
    ck_assert_msg(strcmp(text_string(&tried), searches[_i].tried) == 0, "%s: tried '%s'",
                  searches[_i].about, text_string(&tried));
    text_free(&tried);
}

TEST(a_domain_that_makes_the_name_too_long_is_passed_over)
{
    struct text domains = {0};
    struct text tried = {0};
    text_add_repeated(&domains, 'x', FULL_NAME_SIZE);
    text_add_string(&domains, " y");
    list_tries(&(struct search_inputs){.localdomain = domains.data, .host_name = ""}, "a", &tried);
    ck_assert_str_eq(text_string(&tried), "a.y a ");
    text_free(&domains);
    text_free(&tried);
}
