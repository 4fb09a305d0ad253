"""Vega-Lite from vl-convert: its JavaScript bundle, and charts rendered to files.

vl-convert renders with V8, which aborts its process under an address space limit (`ulimit -v`).
So V8 only ever starts in a subprocess, which runs this module.
"""

import base64
import contextlib
import json
import resource
import subprocess
import sys
import zlib
from collections.abc import Sequence
from typing import Any

import vl_convert

from hnn_lightning.errors import UserError
from hnn_lightning.files import get_cache_directory, write_atomically

# With a snippet, `javascript_bundle` only runs the bundler. Without one, it starts V8.
BUNDLE_SNIPPET = "window.vegaEmbed = vegaEmbed;"


def load_bundle() -> str:
    """Return a script that defines `vegaEmbed`. It is cached with zlib's checksum."""
    path = get_cache_directory() / f"vega-{vl_convert.__version__}.js.zlib"  # type: ignore[attr-defined]
    with contextlib.suppress(OSError, zlib.error):
        return zlib.decompress(path.read_bytes()).decode()
    script = vl_convert.javascript_bundle(BUNDLE_SNIPPET)
    with contextlib.suppress(OSError):
        write_atomically(path, zlib.compress(script.encode()))
    return script


def render_charts(specs: Sequence[dict[str, Any]], file_format: str) -> list[bytes]:
    """Return each Vega-Lite specification as "pdf", "svg" or "png", or raise a UserError."""
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__, file_format],
        input=json.dumps(specs),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if process.returncode == 0:
        return [base64.b64decode(line) for line in process.stdout.splitlines()]
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if process.returncode < 0 and limit != resource.RLIM_INFINITY:
        raise UserError(
            f"cannot export the charts: their renderer (V8) aborts under ulimit -v {limit // 1024}."
            " Export without that limit, or save each chart as SVG from the dashboard"
        )
    last_line = process.stderr.strip().rpartition("\n")[2]
    raise UserError(
        f"cannot export the charts: their renderer exited with {process.returncode}: {last_line}"
    )


def _render_chart(spec: dict[str, Any], file_format: str) -> bytes:
    if file_format == "png":
        return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    if file_format == "pdf":
        return vl_convert.vegalite_to_pdf(spec, allowed_base_urls=[])
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()


if __name__ == "__main__":
    for chart_spec in json.load(sys.stdin):
        print(base64.b64encode(_render_chart(chart_spec, sys.argv[1])).decode())
