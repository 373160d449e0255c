"""Draws docs/quality-and-speed.png from the scorecard in docs/benchmarks.md. Needs matplotlib."""

from pathlib import Path
from statistics import mean

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    table = (DOCS / "benchmarks.md").read_text().split("| gauss |")[1].split("\n\n")[0]
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for row in table.splitlines()[2:]:
        name, *scores, fps = (cell.strip() for cell in row.strip("|").split("|"))
        if fps:
            point = float(fps), mean(float(score.split("/")[0]) for score in scores)
            axes.plot(*point, "o", color="tab:blue" if "`" in name else "tab:gray")
            axes.annotate(name.strip("`"), point, (0, 6), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="fps at 1080p on two cores", ylabel="Mean PSNR, dB")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.1)
    axes.grid(alpha=0.3)
    figure.savefig(DOCS / "quality-and-speed.png", dpi=110)
