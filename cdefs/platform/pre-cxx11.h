// Types that the model never looks inside: x86-64 Linux, libstdc++, _GLIBCXX_USE_CXX11_ABI=0.
typedef uint64_t std_string[1];      // one pointer to a counted, copy-on-write buffer
typedef uint64_t std_shared_ptr[2];  // the object and its control block
typedef uint64_t std_mutex[5];       // a pthread_mutex_t, all zero while unlocked
typedef uint64_t FakeItemMemo[5];    // a shared_ptr and two optional counters
