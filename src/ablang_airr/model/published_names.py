"""Our tensors' names, and the published tensors that are stacked to make each."""

import torch

State = dict[str, torch.Tensor]

_ABLANG = {
    "rep.tokens": "AbRep.AbEmbeddings.AAEmbeddings",
    "rep.positions": "AbRep.AbEmbeddings.PositionEmbeddings",
    "rep.norm": "AbRep.AbEmbeddings.LayerNorm",
    "rep.blocks": "AbRep.EncoderBlocks.Layers",
    "qkv": "MultiHeadAttention.Attention.{}_proj",
    "mix": "MultiHeadAttention.Attention.out_proj",
    "attention_norm": "MHALayerNorm",
    "expand": "IntermediateLayer.expand_dense",
    "contract": "IntermediateLayer.dense_dense",
    "output_norm": "IntermediateLayer.LayerNorm",
    "head.dense": "AbHead.dense",
    "head.norm": "AbHead.layer_norm",
    "head.decoder": "AbHead.decoder",
}
_ABLANG2 = {
    "rep.tokens": "AbRep.aa_embed_layer",
    "rep.norm": "AbRep.layer_norm_after_encoder_blocks",
    "rep.blocks": "AbRep.encoder_blocks",
    "attention_norm": "pre_attn_layer_norm",
    "qkv": "multihead_attention.{}_proj",
    "frequencies": "multihead_attention.rotary_emb.freqs",
    "mix": "multihead_attention.out_proj",
    "expand_norm": "final_layer_norm",
    "expand": "intermediate_layer.0",
    "contract": "intermediate_layer.2",
    "head.dense": "AbHead.ff.0",
    "head.norm": "AbHead.ff.2",
    "head.decoder.weight": "AbHead.weights",
    "head.decoder.bias": "AbHead.bias",
}
_DUPLICATE_BIAS = "AbHead.bias"


def _theirs(name: str, table: dict[str, str]) -> list[str]:
    if name in table:
        return [table[name]]
    first, second, *rest = name.split(".")
    if second == "blocks":
        rest[1] = table[rest[1]]
    renamed = ".".join([table[f"{first}.{second}"], *rest])
    return [renamed.format(part) for part in "qkv"] if "{}" in renamed else [renamed]


def from_published(theirs: State, names: list[str], *, paired: bool) -> State:
    """Take the named tensors out of a published state. Left-overs are kept, so that they fail a strict load."""
    if not paired:
        theirs.pop(_DUPLICATE_BIAS, None)
    state = {name: torch.cat([*map(theirs.pop, _theirs(name, _ABLANG2 if paired else _ABLANG))]) for name in names}
    return state | theirs


def to_published(state: State) -> State:
    """Name a single chain's network as the `ablang` package does."""
    theirs = {_DUPLICATE_BIAS: state["head.decoder.bias"]}
    for name, tensor in state.items():
        names = _theirs(name, _ABLANG)
        theirs |= {part_name: part.clone() for part_name, part in zip(names, tensor.chunk(len(names)), strict=True)}
    return theirs
