// The head of the block that counts a std::shared_ptr's references.
struct SharedCount {
    void *vptr;             // the vtable, which tells the dynamic type
    int32_t _M_use_count;   // strong references
    int32_t _M_weak_count;  // weak references, plus one while any strong one lives
};
