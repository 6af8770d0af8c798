// A run of bytes that tensors share.
struct StorageImpl : intrusive_ptr_target {
    DataPtr data_ptr_;                          // the data, its deleter and its device
    SymInt size_bytes_;                         // the size of the data in bytes
    bool size_bytes_is_heap_allocated_;         // cached: size_bytes_ holds a pointer
    bool resizable_;                            // the data may be reallocated
    bool received_cuda_;                        // CUDA memory that another process sent
    bool has_mutable_data_ptr_check_;           // cached: mutable access needs the slow path
    bool throw_on_mutable_data_ptr_;            // mutable access throws
    bool throw_on_immutable_data_ptr_;          // any access throws
    bool warn_deprecated_on_mutable_data_ptr_;  // mutable access warns
    void *materialize_fn_;                      // runs before a write, as for copy-on-write
    void *allocator_;                           // supplies new data on a resize
    PyObjectSlot pyobj_slot_;                   // the link to the Python object
    void *extra_meta_;                          // a custom error message; null until needed
};
