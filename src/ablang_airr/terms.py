"""Words and markers that several layers share."""

CHAINS = ("heavy", "light")
WITH_DOMAIN = ("complete", "restored", "from_calls")
"""The values of `restore_status` that come with a domain, from the most observed to the least."""
SEQUENCED = WITH_DOMAIN[:2]
NOBODY = -1
"""In an array of row numbers: no row."""
