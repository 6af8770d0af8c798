// Microsoft's hash table: a linked list of entries, and a vector of places in that list.
struct UnorderedMap {
    float _Traitsobj;  // entries per bucket before it grows
    void *_Myhead;     // the node that starts and ends the list
    uint64_t _Mysize;  // the number of entries
    void *_Myfirst;    // the bucket array
    void *_Mylast;     // the end of the buckets in use
    void *_Myend;      // the end of the array's room
    uint64_t _Mask;    // the bits of a hash that choose a bucket
    uint64_t _Maxidx;  // the number of buckets
};
