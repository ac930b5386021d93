"""Compare a model with the values that the authors printed for the published heavy and paired weights.

They come from `examples/example-ablang-usecases.ipynb` in oxpig/AbLang and `notebooks/pretrained_module.ipynb` in
oxpig/AbLang2. None were published for the light model.
"""

from dataclasses import dataclass

import numpy as np

from ablang_airr.model.loading import ModelLike, load_model

TOLERANCE = 1e-4
A = (
    "EVQLVESGPGLVQPGKSLRLSCVASGFTFSGYGMHWVRQAPGKGLEWIALIIYDESNKYYADSVKGRFTISRDNSKNTLYLQMSSLRAEDTAVFYCAKVKFYDPTAPNDYW"
    "GQGTLVTVSS"
)
B = (
    "QVQLVQSGAEVKKPGASVKVSCKASGYTFTSYGISWVRQAPGQGLEWMGWISAYNGNTNYAQKLQGRVTMTTDTSTSTAYMELRSLRSDDTAVYYCARVLGWGSMDVWGQG"
    "TTVTVSS"
)
# The first three and last three entries of each vector.
GOLDEN = {
    "seq-coding of A": (-0.66159597, 0.13918797, -0.97155616, -0.94305375, 0.11071647, 0.72706918),
    "seq-coding of B": (-0.48282028, 0.16598192, -0.56525127, 0.13565184, 0.0851997, 0.80196542),
    "first res-coding of A": (-0.00730015, 0.911948, 0.3939441, 1.0638114, -0.10272545, 3.037028),
    "first logits of A": (-2.464817, -1.9716127, 3.3576703, -2.3272204, -1.1907938, -4.0330477),
}
VH = (
    "EVQLLESGGEVKKPGASVKVSCRASGYTFRNYGLTWVRQAPGQGLEWMGWISAYNGNTNYAQKFQGRVTLTTDTSTSTAYMELRSLRSDDTAVYFCARDVPGHGAAFMDVW"
    "GTGTTVTVSS"
)
VL = "DIQLTQSPLSLPVTLGQPASISCRSSQSLEASDTNIYLSWFQQRPGQSPRRLIYKISNRDSGVPDRFSGSGSGTHFTLRISRVEADDVAVYYCMQGTHWPPAFGQGTKVDIK"
PAIRS = [(VH, VL), (VH, ""), ("", VL)]
PAIRED_GOLDEN = {
    "seq-coding of the pair": (-0.2520631, 0.18189636, 0.00887139, 0.15365511, -0.14508604, -0.1338132),
    "seq-coding of VH": (-0.27468957, 0.16507224, 0.08667156, 0.18776285, -0.14165093, -0.16389883),
    "seq-coding of VL": (-0.19822127, 0.16841082, -0.0492593, 0.11400163, -0.14723686, -0.09713166),
    "pseudo-perplexities": (1.995193, 2.1375413, 1.8546418),
    "one-pass perplexities": (1.2699332, 1.3212233, 1.2203734),
}


@dataclass(frozen=True)
class Comparison:
    """The largest difference from one golden vector."""

    name: str
    difference: float

    @property
    def passed(self) -> bool:
        return self.difference <= TOLERANCE


def compare_with_golden(model: ModelLike) -> list[Comparison]:
    """Run the authors' examples in float32."""
    loaded = load_model(model, precision="float32")
    if loaded.is_paired:
        scores = (loaded.pseudo_log_likelihood(PAIRS, "paired"), loaded.confidence(PAIRS, "paired"))
        vectors = [*loaded.seq_codings(PAIRS, "paired"), *scores]
    else:
        vectors = [*loaded.seq_codings([A, B]), loaded.res_codings([A])[0][0], np.log(loaded.likelihoods([A])[0][0])]
    comparisons = []
    for (name, golden), vector in zip((PAIRED_GOLDEN if loaded.is_paired else GOLDEN).items(), vectors, strict=True):
        difference = np.concatenate([vector[:3], vector[3:][-3:]]) - (
            -np.log(golden) if "perplexities" in name else golden
        )
        if "logits" in name:  # Log-probabilities are the logits less a constant.
            difference -= difference.mean()
        comparisons.append(Comparison(name, float(np.abs(difference).max())))
    return comparisons
