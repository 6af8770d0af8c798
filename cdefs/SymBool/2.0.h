// A bool, or a node that stands for one.
struct SymBool {
    bool data_;         // the value, when there is no node
    SymNodeImpl *ptr_;  // the node; null for a plain bool
};
