"""Tables of chains as producers write them, and the chain table that the pipeline reads. Knows nothing of AnnData."""
