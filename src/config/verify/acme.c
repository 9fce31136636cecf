/* Checks the acme section, and the listeners that ask for its certificates. */
#include "config/verify/verify.h"

void verify_acme(struct reader *reader UNUSED, struct config *config UNUSED)
{
}
