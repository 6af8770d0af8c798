// A std::shared_ptr or std::weak_ptr to a node.
struct NodePtr {
    Node *pointer;  // the node
    void *control;  // the block that counts the references
};
