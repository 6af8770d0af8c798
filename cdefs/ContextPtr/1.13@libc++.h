// A std::unique_ptr with a function as its deleter. libc++ stores the function second.
struct ContextPtr {
    void *pointer;  // the context; for CPU memory, the data itself
    void *deleter;  // the function that frees the context
};
