"""Draw the report's pictures, and fill in its page."""

import base64
import io
from collections.abc import Callable
from os import PathLike
from pathlib import Path

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ablang_airr.atomic import atomic_path
from ablang_airr.domain.reference import load_reference
from ablang_airr.plots import repertoire
from ablang_airr.record import EMBEDDING_KEY, RESTORE_KEY, Record
from ablang_airr.report.sample import Sample
from ablang_airr.summary import describe_run
from ablang_airr.terms import CHAINS, SEQUENCED

_MOST_SAMPLES = 200


def _picture(draw: Callable[[Axes], None]) -> str:
    """PNG, unlike SVG, cannot carry a user's text into the page."""
    figure, png = Figure((9, 3), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(png, format="png", dpi=150)
    return base64.b64encode(png.getvalue()).decode()


def write_report(path: Path, summary: Record, sample: Sample, germlines: str | PathLike[str] | None) -> None:
    """Write a page that needs no other file and no network."""
    reference, pictures = load_reference(germlines), {}
    for chain in CHAINS:
        if len(chains := repertoire.sequenced(sample.rows, chain)):
            pictures[f"Where {chain} chains were filled"] = _picture(
                lambda ax, chains=chains: repertoire.draw_missing(chains, reference, ax)  # type: ignore[misc]
            )
    if len(chains := repertoire.sequenced(sample.rows, "both")):
        pictures["Agreement with the germline"] = _picture(lambda ax: repertoire.draw_agreement(chains, reference, ax))
        pictures["Confidence in the restored domains"] = _picture(lambda ax: repertoire.draw_confidence(chains, ax))
    groups = sorted({group for group, _ in sample.statuses})
    records = {
        name: summary[key]
        for name, key in (("Restoration", RESTORE_KEY), ("Embedding", EMBEDDING_KEY))
        if key in summary
    }
    template = Path(__file__).with_name("page.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        summary=summary,
        lines=describe_run(summary),
        records=records,
        groups=groups[:_MOST_SAMPLES],
        n_groups=len(groups),
        statuses=sorted(
            {status for _, status in sample.statuses}, key=lambda status: (status not in SEQUENCED, status)
        ),
        counts=sample.statuses,
        pictures=pictures,
        n_drawn=len(sample.rows),
        n_rows=sample.statuses.total(),
    )
    with atomic_path(path) as draft:
        draft.write_text(page, "utf-8", "replace")
