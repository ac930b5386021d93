"""What is computed from restored chains: embeddings, residue arrays, scores and neighbours. Knows no AnnData."""
