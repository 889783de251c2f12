"""Writing figures into the docs. A table replaces the one between its section's two markers."""

import re

from jaxmarl_minimax import plots
from scripts.benchmark.timing import ROOT, table_lines

DOCS = ROOT / "docs"


def publish(section, rows, device):
    page, marker = DOCS / "benchmarks.md", f"<!-- {section}, {device} -->"
    text, table = page.read_text("utf-8"), "\n".join([marker, "", *table_lines(rows), "", marker])
    if marker in text:
        text = re.sub(f"{marker}.*?{marker}", lambda _: table, text, flags=re.DOTALL)
    else:
        text += f"\n## {section}, {device}\n\n{table}\n"
    page.write_text(text, "utf-8")
    if (section, device) == ("solver", "CPU"):
        measured = [row for row in rows if "failed" not in row.values()]
        _draw_solvers([row for row in measured if row["games"].startswith("uniform")])


def _draw_solvers(rows):
    sizes = [row["games"].split()[-1] for row in rows]
    peers = [name for name in rows[0] if name.startswith("times")]
    with plots.figure(DOCS / "solvers.png", size=(5.5, 2.8)) as drawing:
        axes = drawing.subplots()
        axes.plot(sizes, [row["games a second"] for row in rows], "o-", ms=3, label="solve_matrix")
        for peer in peers:
            rates = [row[peer] and row["games a second"] / row[peer] for row in rows]
            axes.plot(sizes, rates, "o-", ms=3, label=peer.removeprefix("times "))
        axes.set(yscale="log", xlabel="Game", ylabel="Games a second, one core")
        axes.tick_params("x", labelrotation=45)
        axes.legend()
