// The base of a view, and how to make the view from it again.
struct ViewInfo {
    TensorImpl *base_;      // the base, which the view keeps alive
    std_function view_fn_;  // makes the view, where strides alone cannot
};
