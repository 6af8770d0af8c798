// What few tensors need, kept behind one pointer so that the rest do not pay for it.
struct ExtraMeta {
    SymDimVector sizes_;                      // the symbolic sizes
    SymDimVector strides_;                    // the symbolic strides
    SymInt numel_;                            // the product of the sizes
    SymInt storage_offset_;                   // the symbolic offset, in elements
    SymBool is_contiguous_;                   // row-major with no gaps
    SymBool is_channels_last_contiguous_;     // NHWC with no gaps
    SymBool is_channels_last_3d_contiguous_;  // NDHWC with no gaps
    SymBool is_channels_last_;                // strides ordered as NHWC, gaps allowed
    SymBool is_channels_last_3d_;             // strides ordered as NDHWC, gaps allowed
    SymBool is_non_overlapping_and_dense_;    // contiguous under some order of the dimensions
    void *named_tensor_meta_;                 // the names of the dimensions
};
