// The AutogradMeta of a view, which also knows the tensor that it is a view of.
struct DifferentiableViewMeta : AutogradMeta {
    OptionalViewInfo backward_info_;  // the base, as backward sees it
    OptionalViewInfo forward_info_;   // the base, as forward mode sees it
    bool shared_view_info_;           // backward_info_ serves forward mode too
    uint32_t attr_version_;           // the version at which grad_fn_ was made
    uint8_t creation_meta_;           // how the view was made; limits in-place changes
};
