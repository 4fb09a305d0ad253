"""Select the settings by which a report compares jobs, and format them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hnn_lightning.errors import UserError, format_suggestion
from hnn_lightning.report.sequences import group_by
from hnn_lightning.results.discovery import StoredJob
from hnn_lightning.results.schema import ComponentConfig
from hnn_lightning.results.scopes import Scope, get_scope, select_settings

# Values by dotted key. None means that a model has no such setting; a YAML null is "null".
Settings = dict[str, Any]


def get_effective_settings(job: StoredJob) -> Settings:
    """Return the settings, other than the seed, that can affect the result of a started job."""
    config = job.result.config
    assert config
    scoped = select_settings(config.to_dict(), Scope.BOTH if job.training else Scope.TEST)
    settings = {"model": config.model.name, "features": scoped.pop("features.name", "none")}
    scoped["callbacks"] = scoped["callbacks"] or "none"
    for key, value in scoped.items():
        if key not in ("seed", "model.name", "matching_scores"):
            settings[key] = "null" if value is None and key != "core_steps" else value
    return settings


def fill_missing_settings(job_settings: Mapping[StoredJob, Settings]) -> None:
    """Fill in "null", in place, for a key that `+key=` added to only some jobs of a model.

    A key of the test condition is filled in for all models.
    """
    all_keys = {key for settings in job_settings.values() for key in settings}
    condition_keys = sorted(filter(is_condition_key, all_keys))
    for jobs in group_by(job_settings, lambda job: (job.settings["model"], bool(job.training))):
        model_keys = dict.fromkeys(key for job in jobs for key in job_settings[job])
        for job in jobs:
            for key in (*model_keys, *condition_keys):
                job_settings[job].setdefault(key, "null")


def is_condition_key(key: str) -> bool:
    """Return whether a setting determines the test pairs, rather than the matcher."""
    return get_scope(key) == Scope.TEST and not key.startswith("model.")


def is_number(value: Any) -> bool:
    """Return whether `value` is an int or a float, and not a bool."""
    return type(value) in (int, float)


def format_setting(value: Any) -> str:
    """Format a setting's value: a float to six significant digits, and None as ""."""
    if value is None:
        return ""
    if isinstance(value, str) and value.startswith("["):  # a list, in command-line syntax
        return value.replace("'", "")
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


class DisplayNames(dict[str, str]):
    """The names to display for keys ("core_steps") and for values ("model=hnn", "loss=bce")."""

    def format_key(self, key: str) -> str:
        """Return the display name of a setting."""
        return self.get(key, key)

    def format_value(self, key: str, value: Any) -> str:
        """Return the display name of a value of the setting `key`."""
        text = format_setting(value)
        return self.get(f"{key}={text}", text)

    def format_label(self, settings: Mapping[str, Any], keys: Iterable[str]) -> str:
        """Format those `keys` whose value in `settings` is not None, as in "hnn outliers=5"."""
        parts = []
        for key in keys:
            if settings.get(key) is not None:
                prefix = "" if key == "model" else f"{self.format_key(key)}="
                parts.append(prefix + self.format_value(key, settings[key]))
        return (", " if self else " ").join(parts)  # display names may contain spaces

    def check_targets(self, all_settings: Iterable[Mapping[str, Any]]) -> None:
        """Raise a UserError if a name is for none of `all_settings`, or is ambiguous."""
        items = {(key, format_setting(s[key])) for s in all_settings for key in s}
        known = {target for key, text in items for target in (key, f"{key}={text}")}
        for target in self.keys() - known:
            suggestion = format_suggestion(target if "=" in target else f"model={target}", known)
            suggestion = format_suggestion(target, known) or suggestion
            raise UserError(f"--name {target}: no selected job has this setting{suggestion}")
        for key, *others in group_by(sorted(known), self._get_displayed_form):
            if others:
                raise UserError(f"--name: {key} and {others[0]} would have the same name")

    def _get_displayed_form(self, target: str) -> tuple[str, ...]:
        key, separator, text = target.partition("=")
        return (key, self.format_value(key, text)) if separator else (self.format_key(key),)


def format_protocol(dataset: ComponentConfig) -> str:
    """Return the test protocol of a `dataset` config: its name, a colon, the split and pairing."""
    arguments = dataset.model_extra or {}
    name = dataset.name
    if directory := arguments.get("folder"):
        name += f" ({Path(directory).name})"
    protocol = f"{name}: {arguments.get('split', 'test')} pairs"
    if "self_pairs" in arguments:
        protocol += ", including self-pairs" if arguments["self_pairs"] else ", without self-pairs"
    return protocol
