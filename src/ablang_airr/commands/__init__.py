"""What the commands do. `cli` imports these only when one runs, so that `--help` is quick."""
