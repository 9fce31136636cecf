/* The names of files under a root, and their media types. */
#include "http/file_name.h"

#include "http/media_type.h"
#include "unit.h"

static const char *const paths[][2] = {
    {"/", ""},         {"/a/b/", "a/b/"}, {"//a//b", "a/b"}, {"/a%20b", "a b"},
    {"/%2541", "%41"}, {"/100%", "100%"}, {"/a\\b", "a\\b"}, {"/%2e%2e/a", "../a"},
    {"/a%2Fb", NULL},  {"/a%00", NULL},   {"/a%0a", NULL},   {"a", NULL},
    {"", NULL},
};

TEST_EACH(a_path_is_decoded_once_or_names_no_file, paths)
{
    struct arena arena = {0};
    struct slice name;
    ck_assert(file_name_from_path(slice_of(paths[_i][0]), &name, &arena) == (paths[_i][1] != NULL));
    if (paths[_i][1])
        ASSERT_SLICE(name, paths[_i][1]);
    arena_free(&arena);
}

static const struct {
    const char *name;
    bool is_hidden;
    bool is_script;
} names[] = {
    {"", false, false},
    {"a.b/c.d", false, false},
    {".well-known/a", false, false},
    {".well-known.bak/a", true, false},
    {"a/../b", true, false},
    {"a/.b", true, false},
    {"a/index.php", false, true},
    {"a.PhP", false, true},
    {"a.php.", false, true},
    {"a.php ", false, true},
    {"a.php::$DATA", false, true},
    {"a.php.txt", false, true},
    {"a.png.php", false, true},
    {"a.php.js", false, false},
    {"a.phpunit.xml", false, false},
    {"php", false, false},
};

TEST_EACH(hidden_files_and_scripts_are_known_by_name, names)
{
    struct slice name = slice_of(names[_i].name);
    ck_assert(file_name_is_hidden(name) == names[_i].is_hidden);
    ck_assert(file_name_is_script(name, slice_of(".php")) == names[_i].is_script);
}

static const struct {
    const char *name;
    bool is_hidden;
} targets[] = {
    {"", false},
    {"/.well-known/a", false},
    {"/..data/a", false},
    {"/conf/..2026_01_31_12_00_00.123/a", false},
    {"/..data/.env", true},
    {"/..database/a", true},
    {"/.2026/a", true},
    {"/a/.git/config", true},
};

TEST_EACH(a_symlink_may_pass_only_the_hidden_folders_of_kubernetes, targets)
{
    ck_assert(file_name_is_hidden_target(slice_of(targets[_i].name)) == targets[_i].is_hidden);
}

TEST(every_built_in_media_type_is_found)
{
    struct arena arena = {0};
    for (size_t i = 0; i < media_type_count; i++) {
        struct slice name = ARENA_JOIN(&arena, SLICE("a.b/c."), media_types[i].extension);
        HOLDS(media_type_of(name, NULL).data == media_types[i].value.data);
    }
    ASSERT_SLICE(media_type_of(slice_of("a.js/b"), NULL), "");
    ASSERT_SLICE(media_type_of(slice_of("a."), NULL), "");
    arena_free(&arena);
}
