"""The pipeline's stages as tasks over shards on disk: in this process, or on Dask workers that share the folder."""
