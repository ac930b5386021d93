"""The one exception that a user's mistake raises."""


class InputError(ValueError):
    """A file, object, model or option cannot be used. The message is one line: the cause and the remedy."""
