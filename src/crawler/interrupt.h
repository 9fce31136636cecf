/* Lets INT and TERM stop a crawl in good order. Only the main thread may call these functions. */
#pragma once

#include <stdbool.h>

/* From this call on, the first INT or TERM is only noted. A second ends the process. */
void catch_interrupts(void);
bool is_interrupted(void);
