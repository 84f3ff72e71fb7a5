"""The compiled loops that grow a tree. `growers/` allocates their memory and puts them in order.

To follow how a split is found, read `bins`, `partition`, `quantisation`, `histogram_layout`, `accumulation`,
`histograms`, `gains` and `split_search`, in that order.
"""
