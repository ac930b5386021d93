"""Draw restored chains on matplotlib axes. Knows no AnnData."""
