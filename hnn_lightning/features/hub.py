"""Resolve revisions on the Hugging Face hub."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

# Loader arguments that control how to fetch a model, and do not affect its output.
DOWNLOAD_ARGUMENTS = frozenset(
    {"cache_dir", "force_download", "local_files_only", "token", "use_auth_token"}
)


def resolve_commit(
    repository: str, filename: str, revision: str | None, arguments: Mapping[str, Any]
) -> str:
    """Return the commit of `revision`, without a request if the hub's cache has `filename`.

    A branch therefore stays at the commit that was downloaded, even if it moves on the hub.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path = try_to_load_from_cache(repository, filename, arguments.get("cache_dir"), revision)
    if not isinstance(path, str) or arguments.get("force_download"):
        keys = arguments.keys() & DOWNLOAD_ARGUMENTS - {"use_auth_token"}
        options = {key: arguments[key] for key in keys}
        path = hf_hub_download(repository, filename, revision=revision, **options)
    # The cache's layout is snapshots/COMMIT/FILENAME.
    return Path(path).parts[-1 - len(PurePosixPath(filename).parts)]
