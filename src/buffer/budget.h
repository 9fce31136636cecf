/* The memory and the disk space that all buffered bodies of the process share. Any thread may call
 * these. */
#pragma once

#include <limits.h>

#include "config/buffer_config.h"

/* A reload may lower a total below what is in use. Nothing is then added until enough is freed. */
void budget_configure(const struct buffers_config *config);

/* Memory is counted after it is taken, since the bytes have been read by then. */
void budget_count_memory(ssize_t change);
bool budget_has_memory(void);

/* Whether `size` more bytes would fit in disk_size now. */
bool budget_has_disk(uint64_t size);

/* Reserves `size` bytes, if the files then take at most disk_size / `divisor`. */
bool budget_reserve_disk(uint64_t size, unsigned divisor);
void budget_release_disk(uint64_t size);

struct budget_usage {
    uint64_t memory;
    uint64_t disk;
};

struct budget_usage budget_usage(void);

struct budget_folder {
    char path[PATH_MAX];
};

struct budget_folder budget_folder(void);
