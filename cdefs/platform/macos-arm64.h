// Types that the model never looks inside: libc++ on Apple's C library.
typedef uint64_t std_string[3];    // pointer, length and capacity, or 22 characters in their place
typedef uint64_t std_mutex[8];     // a pthread_mutex_t, which starts with a signature
typedef uint64_t std_function[4];  // room for a small callable, and the way to call it
