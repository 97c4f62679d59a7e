"""The page's downloads as CSV, with the command line's columns. Users' text stays text."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from nodeledger.text import csv_cell
from nodeledger_events import NodeList, NodeReport
from nodeledger_events.audit import Diff, FieldChange, NodeDiff, Usage

Cells = dict[str, object]


def nodes_csv(nodes: NodeList) -> str:
    return _csv([_node_cells(report) for report in nodes.nodes], ["node_id"])


def diff_csv(diff: Diff) -> str:
    return _csv([cells for node in diff.nodes for cells in _diff_cells(node)], ["node_id"])


def usage_csv(usage: Usage) -> str:
    window = {"from": usage.start, "to": usage.end}
    rows = [dict(_dotted(msgspec.to_builtins(row))) | window for row in usage.rows]
    return _csv(rows, ["group"])


def _csv(rows: list[Cells], if_empty: Sequence[str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0] if rows else if_empty)
    writer.writerows(map(_cell, msgspec.to_builtins(list(row.values()))) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return csv_cell(",".join(value) if isinstance(value, list) else value)


def _dotted(fields: Cells) -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        parts = value.items() if isinstance(value, dict) else [("", value)]
        yield from ((f"{name}.{key}" if key else name, part) for key, part in parts)


def _picked(report: NodeReport, names: str) -> Iterable[tuple[str, object]]:
    return ((name, getattr(report, name)) for name in names.split())


def _node_cells(report: NodeReport) -> Cells:
    cells = dict(_picked(report, "node_id ledger node_state rack_name"))
    for prefix, amount in (("", report.capability), ("used_", report.used)):
        cells |= {f"{prefix}vcores": amount.vcores, f"{prefix}memory_mb": amount.memory_mb}
    cells.update(_picked(report, "num_containers since reason actor health_report amended"))
    if isinstance(report.matching_cores, str):
        cells["matching_cores"] = report.matching_cores
    return cells


def _diff_cells(node: NodeDiff) -> Iterator[Cells]:
    before, after = (report.node_state if report else None for report in (node.before, node.after))
    for field in node.fields or [FieldChange("node_state", before, after)]:
        yield {
            "node_id": node.node_id,
            "ledger": node.ledger,
            "changed": node.changed,
            "field": field.name,
            "cores": field.cores,
            "before": field.before,
            "after": field.after,
            "amended": node.amended,
        }
