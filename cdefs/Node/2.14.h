// The head of a node of the backward graph. Hooks and each subclass's own fields follow it.
struct Node : intrusive_ptr_target {
    uint64_t sequence_nr_;            // the order of making; backward runs higher numbers first
    uint64_t topological_nr_;         // the longest way from here to a leaf
    bool has_parent_;                 // another node has an edge to this one
    bool node_creation_hooks_fired_;  // the hooks that watch for new nodes have seen it
    uint64_t thread_id_;              // the thread that made it, while the profiler runs
    std_mutex mutex_;                 // guards what the node saved
    EdgeList next_edges_;             // where each of its gradients goes
};
