"""The colours of all figures, and Matplotlib's settings and export for match drawings."""

import io
import warnings

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colour-blind-safe palette, extended with similar colours.
COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255",
    "#999933", "#8c510a", "#666666", "#000000",
)  # fmt: skip
RC_PARAMS = {
    "font.size": 10,
    "text.parse_math": False,  # names may contain dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "pdf.fonttype": 42,
}
with_figure_style = matplotlib.rc_context(RC_PARAMS)  # type: ignore[arg-type]


@with_figure_style
def render_figure(figure: Figure, file_format: str) -> bytes:
    """Return `figure` encoded in `file_format`, such as "svg" or "png"."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name has a character that the font lacks
        figure.savefig(buffer, format=file_format.lower(), dpi=130)
    return buffer.getvalue()
