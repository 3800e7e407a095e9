"""The native operator: its C sources in c/, and how they become a library.

operator.c and blob.c are onnxruntime's interface and the reader of the weights, and check everything.
encode.c, group.c, heads.c, feed_forward.c and layers.c order the work: groups of whole texts, then blocks,
heads and slices that fit the cache. team.c shares texts among threads if it can, else rows, else columns.
scalar/ states the arithmetic. vector/ has the same, written once over each CPU's vectors in isa/, and amx/
the tiles' own products. paths/ has a table of kernels for each path, and choose.c picks one.
"""
