"""An evaluation as one HTML file, with no scripts and nothing fetched."""

from base64 import b64encode
from html import escape

from synpo_ros.evaluation.pictures import close_ups, describe, worst_outcomes
from synpo_ros.evaluation.scoring import THRESHOLDS, Scorer, Tally
from synpo_ros.evaluation.summary import notes, summarise, table_rows
from synpo_ros.sensors.image_files import encode_image

_WORST_CASES = 24
_AXES = {
    "ADD(-S)": "diameters",
    "VSD": "share of the visible surface",
    "MSSD": "diameters",
    "MSPD": "pixels, at a width of 640",
}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #8884 }
th:first-child, td:first-child { text-align: left }
tbody tr:last-child { font-weight: bold }
.grid { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(15rem, 1fr)) }
figure { margin: 0 } img, svg { width: 100%; display: block } figcaption { font-size: .87rem }
svg text { font-size: 11px; fill: currentColor } svg line { stroke: #8884 }
polyline { fill: none; stroke: #8889; stroke-width: 1.2 }
polyline.all { stroke: #1f77e0; stroke-width: 3 } polyline:hover { stroke: #e07a1f }
"""


def html_report(scorer: Scorer, names: dict[int, str]) -> str:
    """The table, the recall curves and the worst cases. `names` are the objects', by id."""
    summary = summarise(scorer, names)
    header, *rows = table_rows(summary)
    title = escape(f"Poses on {summary['dataset']}/{summary['split']}")
    body = "".join(_row("td", row) for row in rows)
    tallies = {f"object {key}": tally for key, tally in scorer.tallies.items()}
    tallies["all"] = scorer.total()
    metrics = [name for name in _AXES if name != "VSD" or tallies["all"].has_depth]
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{_STYLE}</style></head><body>
<h1>{title}</h1>
<div class="wide"><table><thead>{_row("th", header)}</thead><tbody>{body}</tbody></table></div>
<p>{"<br>".join(map(escape, notes(summary)))}</p>
<h2>Recall against the threshold</h2>
<p>Blue is all instances. Each grey line is one object: point at it for its id.</p>
<div class="grid">{"".join(_chart(name, tallies) for name in metrics)}</div>
<h2>Worst cases</h2>
<p>The label is green and the estimate magenta. Wrong poses come first, then instances without one,
then the least exact of those found.</p>
<div class="grid">{_worst_cases(scorer)}</div>
</body></html>
"""


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _chart(metric: str, tallies: dict[str, Tally]) -> str:
    limits, left, width, bottom, height = THRESHOLDS[metric], 40, 210, 170, 160
    parts = []
    for fifth in range(6):
        x, y = left + width * fifth / 5, bottom - height * fifth / 5
        limit = limits[-1] * fifth / 5
        parts += [
            f'<line x1="{left}" x2="{left + width}" y1="{y}" y2="{y}"/>',
            f'<text x="{left - 5}" y="{y + 4}" text-anchor="end">{20 * fifth}%</text>',
            f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{limit:g}</text>',
        ]
    for name, tally in tallies.items():
        places = zip(left + width * limits / limits[-1], bottom - height * tally.curve(metric))
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        parts.append(f'<polyline class="{name}" points="{points}"><title>{name}</title></polyline>')
    return (
        f'<figure><svg viewBox="0 0 264 192" role="img" aria-label="Recall by {metric}">'
        f"{''.join(parts)}</svg><figcaption><b>{metric}</b>, {_AXES[metric]}</figcaption></figure>"
    )


def _worst_cases(scorer: Scorer) -> str:
    outcomes, figures = worst_outcomes(scorer, _WORST_CASES), []
    for outcome, picture in zip(outcomes, close_ups(scorer, outcomes)):
        place, verdict = map(escape, describe(outcome))
        data = b64encode(encode_image(picture, ".jpg")).decode()
        figures.append(
            f'<figure><img src="data:image/jpeg;base64,{data}" alt="{place}"><figcaption>'
            f"<b>{'Found' if outcome.is_found else 'Missed'}:</b> {place}<br>{verdict}"
            "</figcaption></figure>"
        )
    return "".join(figures)
