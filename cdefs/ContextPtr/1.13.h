// A std::unique_ptr with a function as its deleter. This library stores the function first.
struct ContextPtr {
    void *deleter;  // the function that frees the context
    void *pointer;  // the context; for CPU memory, the data itself
};
