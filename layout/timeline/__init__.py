"""A replay: steps over labelled blocks, which say what ran, what changed and why.

Two feeds add to one `Timeline`. `HeapSteps` plays the events of a simulator's heap, and
`TorchSteps` compares the real tensors of this process with how they were a statement ago. `Names`
then works out from either what became of each variable, and `account` puts that into words.
"""
