// What few tensors need, kept behind one pointer so that the rest do not pay for it.
struct ExtraMeta {
    SymDimVector sizes_;                   // the symbolic sizes
    SymDimVector strides_;                 // the symbolic strides
    SymInt numel_;                         // the product of the sizes
    SymInt storage_offset_;                // the symbolic offset, in elements
    uint8_t padding0[5];                   // empty base classes of the next flag's type, a byte each
    bool is_contiguous_;                   // row-major with no gaps
    uint8_t padding1[5];                   // empty base classes of the next flag's type, a byte each
    bool is_channels_last_contiguous_;     // NHWC with no gaps
    uint8_t padding2[5];                   // empty base classes of the next flag's type, a byte each
    bool is_channels_last_3d_contiguous_;  // NDHWC with no gaps
    uint8_t padding3[5];                   // empty base classes of the next flag's type, a byte each
    bool is_channels_last_;                // strides ordered as NHWC, gaps allowed
    uint8_t padding4[5];                   // empty base classes of the next flag's type, a byte each
    bool is_channels_last_3d_;             // strides ordered as NDHWC, gaps allowed
    uint8_t padding5[5];                   // empty base classes of the next flag's type, a byte each
    bool is_non_overlapping_and_dense_;    // contiguous under some order of the dimensions
    void *named_tensor_meta_;              // the names of the dimensions
};
