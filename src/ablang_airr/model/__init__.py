"""AbLang's network, its checkpoints and batched inference. Knows nothing of AIRR or AnnData."""
