#include "observe/snapshot.h"

const char *const backend_state_names[] = {
    [STATE_CHECKING] = "checking", [STATE_UP] = "up",
    [STATE_DOWN] = "down",         [STATE_DRAINING] = "draining",
    [STATE_DISABLED] = "disabled",
};
