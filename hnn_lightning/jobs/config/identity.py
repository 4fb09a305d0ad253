"""The identity of a job or a training run, whose digest names its directory."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hnn_lightning.jobs.config.source import DIGEST_LENGTH, PACKAGE_DIRECTORY, hash_imported_files
from hnn_lightning.matchers.pretrained import BUNDLED_SCORER
from hnn_lightning.results.scopes import Scope, select_settings
from hnn_lightning.targets import iter_import_paths

# The entry points of each scope, besides the model and the data set.
TRAINING_MODULES = ("training.fit",)
TEST_MODULES = ("training.module", "solvers.score")
MULTIWAY_MODULES = ("multiway.evaluation",)
SCORER_MODULES = ("estimation.scorer",)
# These validate, store or report, and compute nothing that a weight or a matching depends on.
RESULT_NEUTRAL_MODULES = (
    "arrays", "errors", "files", "jit", "lazy", "migrations", "results", "targets", "validation",
    "credentials", "core.description", "core.inputs", "data.audit", "data.download",
    "training.checkpoints", "training.history", "training.ranks", "hypergraph.exporting",
    "models.weights",
    # These serve only `compile`, which is no part of an identity.
    "hypergraph.padding", "training.compilation",
)  # fmt: skip


def select_identity_settings(config: Mapping[str, Any], scope: Scope) -> dict[str, Any]:
    """Return the flat settings that belong to the identity in `scope`.

    `checkpoint` is omitted, because the file counts by its content instead of its path.
    """
    settings = select_settings(config, scope)
    settings["processes"] = settings.pop("trainer.devices") * settings.pop("trainer.num_nodes")
    del settings["checkpoint"]
    return settings


def hash_source_code(config: Mapping[str, Any], scope: Scope) -> dict[str, str]:
    """Return the digest of each source file that training or testing runs, by module name."""
    entry_modules: tuple[str, ...] = TRAINING_MODULES if scope == Scope.TRAINING else TEST_MODULES
    if scope == Scope.TEST and config["dataset"].get("sets", 2) > 2:
        entry_modules += MULTIWAY_MODULES
    groups = ["model", "dataset", "callbacks"]
    if scope == Scope.TRAINING:
        groups += "loss", "optimizer", "scheduler", "trainer"
    unused_modules = ("features",) if config["features"]["name"] == "none" else ()
    targets = [config["model"]["_target_"], config["dataset"]["_target_"]]
    digests = hash_imported_files(
        targets + _resolve_module_names(entry_modules),
        iter_import_paths([config[group] for group in groups]),
        _resolve_module_names(RESULT_NEUTRAL_MODULES + unused_modules),
    )
    (scorer_module,) = _resolve_module_names(SCORER_MODULES)
    if scorer_module in digests:  # its fitted parameters count as its code
        digests[scorer_module] = hash_identity(
            (digests[scorer_module], BUNDLED_SCORER.read_bytes().hex())
        )
    return digests


def hash_identity(identity: Any) -> str:
    """Return a short hexadecimal digest of JSON-serialisable values."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def select_directory(parent: Path, label: str, identity: Any, *, fresh: bool) -> Path:
    """Return the newest directory of `identity` in `parent`, or with `fresh` an unused one.

    The first is named LABEL-DIGEST, and repetitions LABEL-DIGEST-2 and so on.
    """
    stem = f"{label}-{hash_identity(identity)}"
    suffixes = (path.name.removeprefix(stem).lstrip("-") or "1" for path in parent.glob(f"{stem}*"))
    repetition = max((int(suffix) for suffix in suffixes if suffix.isdigit()), default=0)
    if fresh:
        repetition += 1
    return parent / (f"{stem}-{repetition}" if repetition > 1 else stem)


def _resolve_module_names(modules: tuple[str, ...]) -> list[str]:
    """Return the full names. A stale name is an error, since it would drop code from identities."""
    for module in modules:
        path = PACKAGE_DIRECTORY.joinpath(*module.split("."))
        if not (path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()):
            raise ModuleNotFoundError(f"{__name__} lists hnn_lightning.{module}, which is missing")
    return [f"hnn_lightning.{module}" for module in modules]
