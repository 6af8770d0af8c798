// Counts in-place changes, so autograd can tell that a saved tensor changed. Views share it.
struct VersionCounter : intrusive_ptr_target {
    uint32_t version_;  // in-place changes so far
};
