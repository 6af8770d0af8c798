// A data pointer, and apart from it the thing to free.
struct UniqueVoidPtr {
    void *data_;      // the first byte of the data
    ContextPtr ctx_;  // what to free, and how
};
