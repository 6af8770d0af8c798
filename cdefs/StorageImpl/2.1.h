// A run of bytes that tensors share.
struct StorageImpl : intrusive_ptr_target {
    DataPtr data_ptr_;                   // the data, its deleter and its device
    SymInt size_bytes_;                  // the size of the data in bytes
    bool size_bytes_is_heap_allocated_;  // cached: size_bytes_ holds a pointer
    bool resizable_;                     // the data may be reallocated
    bool received_cuda_;                 // CUDA memory that another process sent
    void *allocator_;                    // supplies new data on a resize
    PyObjectSlot pyobj_slot_;            // the link to the Python object
};
