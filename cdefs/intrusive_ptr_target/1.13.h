// The base of every object that carries its own reference counts.
struct intrusive_ptr_target {
    void *vptr;           // the vtable, which tells the dynamic type
    uint64_t refcount_;   // strong references
    uint64_t weakcount_;  // weak references, plus one while any strong one lives
};
