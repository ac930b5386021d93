"""Tools that add results to a repertoire."""

from ablang_airr.tl._embed import embed
from ablang_airr.tl._mutations import mutations

__all__ = ["embed", "mutations"]
