// The std::unique_ptr that owns a hash table's buckets. Its deleter remembers how many there are.
struct BucketList {
    void *pointer;     // the bucket array
    uint64_t deleter;  // the length of that array
};
