/* `evenkeel key`: makes a random API key, and prints it with the configuration lines that hold its
 * hash. */
#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/json.h"
#include "cli/command.h"

#define RANDOM_BYTES 24

static enum exit_status key(const struct invocation *invocation)
{
    if (invocation->operands.count != 1)
        return usage_error(invocation->command, "name the application");
    unsigned char bytes[RANDOM_BYTES];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return fail("cannot get random bytes: %s", strerror(errno));
    struct text secret = {0};
    text_add_string(&secret, "ek_");
    for (size_t i = 0; i < sizeof bytes; i++)
        text_add_number(&secret, bytes[i], 16, 2);
    struct digest digest = digest_of(text_slice(&secret));

    struct text out = {.failed = secret.failed};
    /* Output that goes to a file is likely to be the configuration, which must not hold the key. */
    struct stat output;
    bool is_stored = fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
    fprintf(is_stored ? stderr : stdout,
            "# The key, which is shown only now. Give it to the application:\n# %s\n\n",
            text_string(&secret));
    text_add_string(&out, "applications:\n  ");
    json_put_string(&(struct json_writer){.out = &out}, NULL, invocation->operands.items[0]);
    text_add_string(&out, ":\n    key_sha256: ");
    for (size_t i = 0; i < sizeof digest; i++)
        text_add_number(&out, digest.bytes[i], 16, 2);
    text_add_string(&out, "\n    paths: [/**]\n");
    text_free(&secret);
    return print_result(&out);
}

const struct command key_command = {
    .name = "key",
    .synopsis = "NAME",
    .summary = "Make an API key for an application, and print its lines for the file",
    .flags = (const struct flag[]){{0}},
    .takes_operands = true,
    .run = key,
};
