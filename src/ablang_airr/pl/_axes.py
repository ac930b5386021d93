import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def given_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    return ax if ax is not None else plt.subplots(figsize=(width, height), layout="constrained")[1]
