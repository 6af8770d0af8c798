// A tensor: a shape, a dtype and dispatch keys over a storage.
struct TensorImpl : intrusive_ptr_target {
    StorageImpl *storage_;                     // the storage, which views share
    void *autograd_meta_;                      // gradient bookkeeping; null until needed
    ExtraMeta *extra_meta_;                    // rarely used metadata; null until needed
    VersionCounter *version_counter_;          // counts in-place changes; null in inference tensors
    void *pyobj_interpreter_;                  // the Python interpreter that owns the PyObject
    void *pyobj_;                              // the Python object, if one was made
    SizesAndStrides sizes_and_strides_;        // the shape, and the steps between elements
    int64_t storage_offset_;                   // the first element, in elements from the data's start
    int64_t numel_;                            // the product of the sizes, cached
    uint16_t data_type_;                       // the dtype's number
    OptionalDevice device_opt_;                // the device; absent only in the undefined tensor
    bool is_contiguous_ : 1;                   // row-major with no gaps
    bool storage_access_should_throw_ : 1;     // asking for the storage throws
    bool is_channels_last_ : 1;                // strides ordered as NHWC, gaps allowed
    bool is_channels_last_contiguous_ : 1;     // NHWC with no gaps
    bool is_channels_last_3d_ : 1;             // strides ordered as NDHWC, gaps allowed
    bool is_channels_last_3d_contiguous_ : 1;  // NDHWC with no gaps
    bool is_non_overlapping_and_dense_ : 1;    // contiguous under some order of the dimensions
    bool is_wrapped_number_ : 1;               // made from a Python number; weak in type promotion
    bool allow_tensor_metadata_change_ : 1;    // the setters may run
    bool reserved_ : 1;                        // Caffe2 reserved spare room in the storage
    uint8_t sizes_strides_policy_ : 2;         // 0: read the fields; 1: virtual strides; 2: sizes too
    bool has_symbolic_sizes_strides_ : 1;      // the true shape is behind extra_meta_
    uint8_t custom_sizes_strides_ : 2;         // the policy that a C++ subclass asks for
    bool device_policy_ : 1;                   // device() is a virtual call
    bool layout_policy_ : 1;                   // layout() is a virtual call
    bool custom_device_ : 1;                   // a C++ subclass answers device()
    bool custom_layout_ : 1;                   // a C++ subclass answers layout()
    uint8_t python_custom_sizes_strides_ : 2;  // the policy that a Python subclass asks for
    bool python_custom_device_ : 1;            // a Python subclass answers device()
    bool python_custom_layout_ : 1;            // a Python subclass answers layout()
    uint64_t key_set_;                         // dispatch keys: backends low, functionalities high
};
