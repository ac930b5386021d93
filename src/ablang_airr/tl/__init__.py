"""Tools that add results to a repertoire."""

from ablang_airr.tl._embed import embed
from ablang_airr.tl._mutations import mutations
from ablang_airr.tl._query import query
from ablang_airr.tl._score import score

__all__ = ["embed", "mutations", "query", "score"]
