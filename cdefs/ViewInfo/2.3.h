// The base of a view, and how to make the view from it again.
struct ViewInfo {
    TensorImpl *base_;          // the base, which the view keeps alive
    void *view_fn_;             // makes the view, where strides alone cannot
    std_function rev_view_fn_;  // makes the base from the view
};
