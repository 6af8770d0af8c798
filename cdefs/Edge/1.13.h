// One input of a node, as the place that a gradient goes to.
struct Edge {
    NodePtr function;   // the node; null if no gradient is wanted
    uint32_t input_nr;  // which of its inputs
};
