// A double, or a node that stands for one.
struct SymFloat {
    double data_;       // the value; NaN when there is a node
    SymNodeImpl *ptr_;  // the node; null for a plain double
};
