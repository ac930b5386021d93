"""scirpy's AnnData and MuData, to and from tables of chains."""
