// libc++'s hash table. An empty one has no buckets.
struct UnorderedMap {
    void *__bucket_list_;      // the bucket array
    uint64_t __bucket_count_;  // the length of that array
    void *__first_node_;       // the first node
    uint64_t __size_;          // the number of entries
    float __max_load_factor_;  // entries per bucket before it grows
};
