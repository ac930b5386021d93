"""`python -m ablang_airr`, as `torchrun` needs."""

from ablang_airr.cli import main

main()
