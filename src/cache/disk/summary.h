/* What the disk tier knows of an object without opening its file. The summary is also the file's
 * name, so a start reads no file, and the index needs no file of its own that a crash could leave
 * out of date. These functions do no I/O, and any thread may call them. */
#pragma once

#include "cache/object.h"
#include "cache/purge.h"

/* The number is the version of the names. */
#define TIER_FOLDER "objects-1"
#define SUBFOLDER_COUNT 16
#define MAX_FILTER_WORDS 8

enum object_kind {
    KIND_WHOLE,
    KIND_SLICED,
    KIND_SLICE,
};

enum file_state {
    FILE_IS_AS_WRITTEN,
    FILE_IS_REFRESHED, /* marked stale by `cache refresh` */
    FILE_IS_UNDATED,   /* its age cannot be known */
};

/* All but `number`, `size` and the last three are hashes. They only choose a file, and the object
 * that is read from it is then compared in full. */
struct summary {
    uint64_t key;
    uint64_t number; /* a later file has a higher one */
    uint32_t size;   /* of the file */
    uint32_t source;
    uint32_t vary;
    uint32_t variant;
    uint32_t version; /* of a sliced object or a slice */
    uint8_t kind;
    uint8_t state;
    uint8_t filter_words; /* the length of the purge filter that goes with the summary */
};

/* A key's hash is cryptographic, since it must be the same in every process, and yet no client may
 * be able to make two keys collide. */
uint64_t summary_key_of(struct slice key);
uint32_t summary_hash_of(struct slice vary_or_variant);

/* Leaves the number, the size and the purge filter for the caller. */
struct summary summary_of(const struct object *object);

/* A purge filter is a Bloom filter of an object's tags and of its URL's folders, so that a purge
 * has to read the files of few objects that it does not match. This returns the filter's length. */
uint8_t purge_filter_of(const struct object *object, uint64_t filter[MAX_FILTER_WORDS]);

/* What to look for in a filter, for a selector of a tag or a prefix. 0 is in every filter. */
uint64_t purge_filter_item(const struct selector *selector);
bool purge_filter_has(const uint64_t *filter, size_t words, uint64_t item);

/* A path from the cache's folder. */
struct file_name {
    char string[256];
};

static inline unsigned subfolder_of(uint64_t key)
{
    return key >> 60;
}

struct file_name subfolder_name(unsigned subfolder);
struct file_name summary_name(const struct summary *summary, const uint64_t *filter);

/* Returns false unless summary_name would put a file of this name in this subfolder. */
bool summary_parse(unsigned subfolder, const char *name, struct summary *summary,
                   uint64_t filter[MAX_FILTER_WORDS]);
