// Types that the model never looks inside: Microsoft's standard library.
typedef uint64_t std_string[4];    // a pointer or 15 characters, then length and capacity
typedef uint64_t std_mutex[10];    // a kind, a lock, the owning thread and a count
typedef uint64_t std_function[8];  // room for a small callable, and the way to call it
