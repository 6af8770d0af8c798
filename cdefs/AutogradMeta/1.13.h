// What autograd knows about one tensor: its gradient, and the node that made it.
struct AutogradMeta {
    void *vptr;                      // the vtable, which tells the dynamic type
    std_string name_;                // a name for error messages; usually empty
    TensorImpl *grad_;               // the gradient; the undefined tensor until there is one
    NodePtr grad_fn_;                // the node that made this tensor; null in a leaf
    NodePtr grad_accumulator_;       // a weak link to the node that adds into a leaf's grad_
    std_shared_ptr fw_grad_;         // the tangents of forward-mode differentiation
    std_vector hooks_;               // the functions that see the gradient first
    std_shared_ptr cpp_hooks_list_;  // those of them that C++ registered
    bool requires_grad_;             // a leaf asks for a gradient; false in other tensors
    int64_t retains_grad_;           // the place of the hook that keeps the gradient, or -1
    bool is_view_;                   // this object is a DifferentiableViewMeta
    uint32_t output_nr_;             // which of grad_fn_'s results this tensor is
    std_mutex mutex_;                // guards the fields that are filled in on demand
};
