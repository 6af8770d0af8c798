// Types that the model never looks inside: libstdc++ on glibc.
typedef uint64_t std_string[4];    // pointer, length, and room for 15 characters
typedef uint64_t std_mutex[5];     // a pthread_mutex_t, all zero while unlocked
typedef uint64_t std_function[4];  // room for a small callable, and the way to call it
