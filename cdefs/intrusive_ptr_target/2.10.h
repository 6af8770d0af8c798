// The base of every object that carries its own reference counts.
struct intrusive_ptr_target {
    void *vptr;                   // the vtable, which tells the dynamic type
    uint64_t combined_refcount_;  // strong count low, weak count high, bit 63 "has a PyObject"
};
