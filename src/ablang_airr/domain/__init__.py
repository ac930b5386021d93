"""From a record to its V domain: translate, align to the germlines, and find what is missing."""
