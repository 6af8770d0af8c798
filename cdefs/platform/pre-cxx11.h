// What _GLIBCXX_USE_CXX11_ABI=0 changes in libstdc++.
typedef uint64_t std_string[1];  // one pointer to a counted, copy-on-write buffer
