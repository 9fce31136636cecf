/* `evenkeel schema`: prints the JSON Schema of the configuration file. */
#include "cli/command.h"
#include "config/json_schema.h"

static enum exit_status schema(const struct invocation *invocation UNUSED)
{
    struct text result = {0};
    json_schema_write(&result);
    return print_result(&result);
}

const struct command schema_command = {
    .name = "schema",
    .synopsis = "[> FILE]",
    .summary = "Print a JSON Schema of the configuration file, for editors",
    .flags = (const struct flag[]){{0}},
    .run = schema,
};
