// Types that the model never looks inside, and that have one size on every platform.
typedef uint64_t std_shared_ptr[2];  // the object and its control block
typedef uint64_t std_vector[3];      // where the elements begin and end, and where the room ends
typedef uint64_t FakeItemMemo[5];    // a shared_ptr and two optional counters
