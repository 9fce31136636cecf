/* Which clients are served first when a pool cannot serve them all. */
#pragma once

enum priority {
    PRIORITY_LOW,
    PRIORITY_NORMAL,
    PRIORITY_HIGH,
    PRIORITY_COUNT,
    PRIORITY_INHERIT = PRIORITY_COUNT, /* only in a configuration */
};

static inline const char *priority_name(enum priority priority)
{
    return priority == PRIORITY_LOW ? "low" : priority == PRIORITY_HIGH ? "high" : "normal";
}

/* Returns `own`, unless that is not set. */
static inline enum priority priority_or(enum priority own, enum priority inherited)
{
    return own == PRIORITY_INHERIT ? inherited : own;
}
