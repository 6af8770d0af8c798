// libc++'s hash table. An empty one has no buckets.
struct UnorderedMap {
    BucketList __bucket_list_;  // the buckets
    void *__first_node_;        // the first node
    uint64_t __size_;           // the number of entries
    float __max_load_factor_;   // entries per bucket before it grows
};
