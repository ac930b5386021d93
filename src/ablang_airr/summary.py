"""Put the records of a run into words."""

from ablang_airr.record import EMBEDDING_KEY, RESTORE_KEY, Record, model_label
from ablang_airr.restore.options import EVIDENCE
from ablang_airr.tables.dialects import SOURCE
from ablang_airr.terms import WITH_DOMAIN


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def describe_restoration(record: Record) -> list[str]:
    """Say what became of the rows, and what decided it."""
    rows, filled = record["rows"], record["filled"]
    skipped = {status: count for status, count in rows.items() if status not in WITH_DOMAIN}
    kept = {status: rows.get(status, 0) for status in WITH_DOMAIN if status in rows or status != "from_calls"}
    reasons = f" ({_listed(skipped)})" if skipped else ""
    lines = [f"Rows: {sum(rows.values()):,}; {_listed(kept)}, {sum(skipped.values()):,} skipped{reasons}"]
    if len(skipped) == len(rows):
        lines.append("The input holds no antibody sequence that can be used.")
    if filled:
        sources = {kind: filled[kind[0]] for kind in EVIDENCE if kind[0] in filled}
        lines.append(f"Residues filled: {sum(filled.values()):,} ({_listed(sources)})")
    if "from_calls" in rows:
        lines.append("A from_calls row is germline around its junction: it looks unmutated, and has no confidence.")
    if record["n_cdr3_guessed"]:
        lines.append(f"Rows that stop before the end of CDR3: {record['n_cdr3_guessed']:,}; see restore_confidence.")
    origin = "the input file" if record["donor_from"] == SOURCE else record["donor_from"]
    return [*lines, f"Donors: {record['n_donors']:,}, by {origin}", f"Model: {model_label(record['model'])}"]


def describe_embedding(record: Record) -> list[str]:
    """Say which chains the cells had."""
    cells = record["cells"]
    lines = [f"Cells: {sum(cells.values()):,} ({_listed(cells)})"]
    whole = "paired" if record["params"]["chains"] == "both" else record["params"]["chains"]
    if lacking := sum(cells.values()) - cells.get(whole, 0):
        lines.append(
            f"Cells that lack a chain: {lacking:,}. They gather apart; "
            "chains= (--chains) embeds heavy or light chains alone."
        )
    return lines


def describe_run(summary: Record) -> list[str]:
    """Say what a run from files to a file did."""
    if RESTORE_KEY in summary:
        lines = describe_restoration(summary[RESTORE_KEY])
    else:
        lines = ["The input's own restoration was kept.", f"Model: {model_label(summary[EMBEDDING_KEY]['model'])}"]
    lines += describe_embedding(summary[EMBEDDING_KEY]) if EMBEDDING_KEY in summary else []
    if shards := summary.get("shards"):
        lines.append(f"Shards: {shards['total']:,}, of which {shards['skipped']:,} were finished already")
    narrowed = summary["inputs"][0].lower().endswith(".h5mu") and summary["output"].lower().endswith(".h5ad")
    return [
        *lines,
        f"Wrote {summary['output']}" + " (the receptors' modality only; an .h5mu output keeps all)" * narrowed,
    ]
