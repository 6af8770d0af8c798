// libstdc++'s hash table. An empty one points at a bucket inside itself.
struct UnorderedMap {
    void *_M_buckets;               // the bucket array
    uint64_t _M_bucket_count;       // the length of that array
    void *_M_before_begin;          // the first node
    uint64_t _M_element_count;      // the number of entries
    RehashPolicy _M_rehash_policy;  // when to grow
    void *_M_single_bucket;         // the bucket of a table that has only one
};
