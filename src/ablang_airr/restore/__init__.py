"""One module per kind of evidence about a missing residue, and the rule that combines them."""
