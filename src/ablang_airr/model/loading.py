"""From a model's name or folder to a loaded model."""

from os import PathLike
from pathlib import Path

from ablang_airr.errors import InputError
from ablang_airr.model.checkpoint import find_checkpoints
from ablang_airr.model.engine import Model

BUNDLED = Path(__file__).parent / "compact"

NAMES = ("compact", "ablang", "ablang2")

ModelLike = str | PathLike[str] | Model


def load_model(model: ModelLike = "compact", *, device: str = "auto", precision: str = "auto") -> Model:
    """Load a model.

    Parameters
    ----------
    model
        `"compact"` (bundled); `"ablang"` or `"ablang2"` (the published weights, downloaded once); or a folder with
        subfolders whose names end in `heavy` and `light`, or with one paired checkpoint. A loaded model is returned as
        it is, unless another device or precision is asked for.
    device
        `"auto"` (CUDA where present, else the CPU) or a torch device name.
    precision
        `"auto"` (bfloat16 where the device has it), `"float32"`, `"bfloat16"` or `"int8"`.
    """
    if isinstance(model, Model):
        device = str(model.device) if device == "auto" else device
        precision = model.precision if precision == "auto" else precision
        same = (device, precision) == (str(model.device), model.precision)
        return model if same else Model(model.name, model.weights, device, precision)
    if model == "compact":
        name, folder = "compact", BUNDLED
    elif model in NAMES:
        from ablang_airr.model.published import fetch  # Only a download needs pooch.

        name, folder = str(model), fetch(str(model))
    else:
        folder = Path(model).expanduser().resolve()
        # The slash keeps a folder called "ablang" from passing for the published model.
        name = f"{folder.name}/"
        if not folder.is_dir():
            raise InputError(f"model {str(model)!r} is not 'compact', 'ablang', 'ablang2' or an existing folder")
    return Model(name, find_checkpoints(folder), device, precision)


def model_source(model: ModelLike) -> str:
    """Return the name or absolute folder from which another process can load the same model."""
    if isinstance(model, Model):
        if not model.name.endswith("/"):
            return model.name
        return str(
            next(folder for folder in next(iter(model.weights.values())).parents if f"{folder.name}/" == model.name)
        )
    return model if isinstance(model, str) and model in NAMES else str(Path(model).expanduser().resolve())
