"""Compare a model with the values that AbLang's authors printed for the published heavy weights.

They come from `examples/example-ablang-usecases.ipynb` in oxpig/AbLang. None were published for the light model.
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
    vectors = [*loaded.seq_codings([A, B]), loaded.res_codings([A])[0][0], np.log(loaded.likelihoods([A])[0][0])]
    comparisons = []
    for (name, golden), vector in zip(GOLDEN.items(), vectors, strict=True):
        difference = vector[[0, 1, 2, -3, -2, -1]] - golden
        if "logits" in name:  # Log-probabilities are the logits less a constant.
            difference -= difference.mean()
        comparisons.append(Comparison(name, float(np.abs(difference).max())))
    return comparisons
