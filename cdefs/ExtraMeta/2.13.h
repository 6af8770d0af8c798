// What few tensors need, kept behind one pointer so that the rest do not pay for it.
struct ExtraMeta {
    SymbolicShapeMeta *symbolic_shape_meta_;    // the symbolic shape
    void *backend_meta_;                        // whatever an out-of-tree backend attaches
    OptionalString custom_data_ptr_error_msg_;  // the error text for a refused data pointer
    OptionalString custom_storage_error_msg_;   // the error text for a refused storage
    OptionalDevice fake_device_;                // the device that a fake tensor claims
    std_shared_ptr fake_tensor_mode_;           // the mode that a fake tensor belongs to
};
