/* A response that is larger than max_object is stored in slices, if the cache has a disk tier.
 *
 * The object under the URL is then a sliced object, which has the head alone. Lookups, Vary,
 * revalidation and purges deal only with that object. Each slice is an object too, whose key is
 * made of its index and of a random number that stands for one version of the body. So slices can
 * be reached only through the head that they came with. Any thread may call these. */
#pragma once

#include "base/text.h"
#include "http/conditions.h"

struct cache;
struct object;

struct slicing {
    uint64_t length; /* of the whole body; 0 for a body that is not sliced */
    uint64_t slice_size;
    uint64_t version;
};

/* The size of the slices of a new version. It is a power of two. */
uint64_t cache_slice_size(const struct cache *cache);

/* A sliced object has its slicing as the first of its packed fields. Unpacking gives a zeroed
 * slicing if that field is not valid. */
void slicing_pack(const struct slicing *slicing, struct text *fields);
struct slicing slicing_unpack(struct slice fields);

/* Zeroed for an object that is not sliced. */
struct slicing slicing_of(const struct object *object);

/* The bytes of the slice that has this offset. */
static inline struct byte_range slicing_slice_at(const struct slicing *slicing, uint64_t offset)
{
    uint64_t start = offset - offset % slicing->slice_size;
    return (struct byte_range){start, MIN(start + slicing->slice_size, slicing->length)};
}

struct slice_key {
    char string[48];
};

/* Fills in `key` for the slice that has this offset, and returns a query that points to it. */
struct query slicing_query(const struct cache *cache, const struct slicing *slicing,
                           uint64_t offset, struct slice_key *key);

/* The version in the key of a slice. */
uint64_t slicing_version_in_key(struct slice key);

/* Whether every slice of the range is stored. This and the next two look at 1,024 slices at most.
 */
bool slicing_is_stored(struct cache *cache, const struct slicing *slicing, struct byte_range range);

/* The offset of the first slice of the range that is absent, or of the first that is stored or
 * arriving. Both return the range's end if there is none. */
uint64_t slicing_first_absent(struct cache *cache, const struct slicing *slicing,
                              struct byte_range range);
uint64_t slicing_first_present(struct cache *cache, const struct slicing *slicing,
                               struct byte_range range);

/* Whether a later response can be known to have the same body as this one. */
bool response_can_be_sliced(const struct http_head *response);

bool response_has_validators_of(const struct http_head *response, const struct object *sliced);

/* Whether a 200 or 206, whose whole body has `length` bytes, has the body of the sliced object. */
bool response_is_version_of(const struct http_head *response, uint64_t length,
                            const struct object *sliced);
