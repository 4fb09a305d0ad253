"""Job planning from composed Hydra configs, without running the jobs."""

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from hnn_lightning.errors import UserError
from hnn_lightning.jobs.application import EXPERIMENTS
from hnn_lightning.jobs.config.identity import hash_source_code
from hnn_lightning.jobs.config.naming import make_sweep_name
from hnn_lightning.jobs.notices import iter_notices
from hnn_lightning.results.scopes import Scope
from tests.support.trees import write_custom


@pytest.mark.slow
@pytest.mark.parametrize(
    "override",
    [
        "seed=1",
        "core_steps=3",
        "model=hnn_directed",
        "model.width=8",
        "batch_size=3",
        "loss=bce",
        "optimizer.warmup=0.5",
        "trainer.max_steps=7",
        "trainer.devices=2",
        "dataset.train.noise=[0,1]",
        "callbacks=ema",
        "callbacks=early_stopping",
        "+trainer.max_epochs=1",
        "optimizer._target_=torch.optim.SGD",
        "scheduler._target_=torch.optim.lr_scheduler.LinearLR",
        "+trainer.gradient_clip_algorithm=value",
    ],
)
def test_training_setting_changes_both_directories(job, override):
    assert job(override).training != job().training
    assert job(override).directory != job().directory


@pytest.mark.parametrize(
    "override",
    [
        "outliers=1",
        "noise=0.1",
        "dataset.inliers=5",
        "dataset.test_seed=1",
        "+trainer.limit_test_batches=1",
    ],
)
def test_test_condition_changes_only_the_job_directory(job, override):
    assert job(override).training == job().training
    assert job(override).directory != job().directory


@pytest.mark.parametrize(
    "override",
    [
        "seed=0",
        "workers=3",
        "wandb.project=x",
        "checkpoint_seconds=1",
        "dataset.scale=1",
        "debug=true",
        "logger=csv",
        "+trainer.profiler=simple",
        "callbacks=learning_rate_monitor",
    ],
)
def test_job_identity_ignores_neutral_settings_and_explicit_defaults(job, override):
    assert job(override).directory == job().directory


@pytest.mark.parametrize("model", ["hnn", "hnn_directed"])
@pytest.mark.parametrize(
    ("dataset", "steps", "batch_size", "frame", "train_settings"),
    [
        (
            "synthetic",
            100000,
            4,
            "raw",
            {"inliers": [5, 8], "outliers": [0, 14], "noise": [0, 0.2], "scale": [0.9, 1.6]},
        ),
        ("house", 100000, 3, "raw", {"source_points": [4, 10], "target_points": [10, 20]}),
        ("willow", 100000, 4, "separate", {"outliers": [0, 9], "holdout": 0}),
        ("pascal_voc", 300000, 16, "separate", {"most_inliers": [3, 12], "outliers": [0, 0]}),
    ],
)
def test_paper_preset_has_the_published_hyperparameters(
    job, model, dataset, steps, batch_size, frame, train_settings
):
    planned = job("experiment=paper", f"dataset={dataset}", f"model={model}")
    config = planned.config
    network = planned.description.build()
    assert (config["trainer"]["max_steps"], config["batch_size"]) == (steps, batch_size)
    assert (network.frame, network.coordinate_scale, network.core_steps) == (frame, 1, 10)
    assert (
        network.compute_sample_counts(10, 19, True)
        == network.compute_sample_counts(10, 19, False)
        == (190, 190)
    )
    assert (config["loss"], config["trainer"]["gradient_clip_val"]) == ("bce", None)
    assert list(config["optimizer"].values()) == [None, "amsgrad", 1e-3, 0, 0, False, 0.96, 10000]
    assert {key: config["dataset"]["train"][key] for key in train_settings} == train_settings
    assert not any(config["dataset"]["train"]["augment"].values())


def test_sweep_name_is_deterministic_and_path_safe():
    expected = make_sweep_name(["b=3", "a=1,2"])
    assert make_sweep_name(["a=1,2", "b=3", "parallel=2", "output_dir=x"]) == expected
    assert make_sweep_name(["data=caf\udce9"]) != make_sweep_name(["data=caf\udce8"])  # not UTF-8
    assert "/" not in make_sweep_name(["checkpoint=../../x"])
    assert make_sweep_name(["a=x/y"]) != make_sweep_name(["a=x_y"])


def test_solver_ignores_training_settings_with_a_notice(job, capsys):
    assert job("model=rrwhm").training is None
    assert job("model=rrwhm", "seed=7", "core_steps=3").directory == job("model=rrwhm").directory
    output = capsys.readouterr().out
    assert "No effect, since a solver trains nothing: seed=7 core_steps=3" in output


def test_pretrained_matcher_receives_the_protocol_assumptions(job):
    def get_assumptions(*overrides):
        """Return (upright, match_all)."""
        return job("model=pretrained", *overrides).data.loaded_test_pairs[0].assumptions[:2]

    assert get_assumptions("dataset=willow") == (True, True)
    assert get_assumptions("dataset=willow", "model.upright=false") == (False, True)
    overrides = "dataset.rotation=90", "outliers=2", "dataset.source_outliers=same"
    assert get_assumptions(*overrides) == (False, False)
    upright_job = job("model=pretrained", "finetune=true", "dataset.rotation=0")
    rotated_job = job("model=pretrained", "finetune=true", "dataset.rotation=90")
    assert upright_job.training == rotated_job.training is not None
    assert job("model=pretrained").training is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted(EXPERIMENTS.glob("experiment/*.yaml")), ids=lambda path: path.stem
)
def test_preset_plans_each_swept_value(job, path):
    swept = OmegaConf.select(OmegaConf.load(path), "hydra.sweeper.params", default={})
    sweep_axes = []
    for key, values in swept.items():
        sweep = OverridesParser.create().parse_override(f"{key}={values}")
        sweep_axes.append(
            [f"{sweep.key_or_group}={value}" for value in sweep.sweep_string_iterator()]
        )
    # Cycling through all axes at once covers each value with far fewer jobs than their product.
    job_count = max(map(len, sweep_axes), default=1)
    directories = set()
    for index in range(job_count):
        overrides = [axis[index % len(axis)] for axis in sweep_axes]
        directories.add(job(f"experiment={path.stem}", *overrides).directory)
    assert len(directories) == job_count
    if not swept:  # a recipe, which must differ from the default one of its data set
        preset = job(f"experiment={path.stem}")
        assert preset.training
        assert preset.training != job(f"dataset={preset.settings.dataset.name}").training


@pytest.mark.parametrize("name", ["synthetic", "house", "willow", "pascal_voc", "shapes", "custom"])
def test_user_model_and_standalone_data_module_get_default_data_settings(job, name, tmp_path):
    arguments = {"folder": write_custom(tmp_path / "points")} if name == "custom" else {}
    overrides = [f"dataset.{key}='{value}'" for key, value in arguments.items()]
    expected = job(f"dataset={name}", *overrides, "model=factored").data
    user_model_data = job(f"dataset={name}", *overrides, "model=nearest").data
    standalone_data = type(expected)(data_dir=expected.settings.data_dir, **arguments)
    assert expected.settings == user_model_data.settings == standalone_data.settings
    if name == "willow":
        assert standalone_data.settings.train.augment.rotation > 0


def test_test_identity_includes_multiway_code_for_many_sets(job):
    module = "hnn_lightning.multiway.labelling"
    assert module in hash_source_code(job("dataset=willow", "dataset.sets=3").config, Scope.TEST)
    assert module not in hash_source_code(job("dataset=willow").config, Scope.TEST)


def test_test_identity_includes_scorer_parameters(job, tmp_path, monkeypatch):
    original = job("model=pretrained").code_digest
    refitted_path = tmp_path / "scorer.safetensors"
    refitted_path.write_bytes(b"other parameters")
    monkeypatch.setattr("hnn_lightning.jobs.config.identity.BUNDLED_SCORER", refitted_path)
    assert job("model=pretrained").code_digest != original


def test_training_identity_includes_nested_targets_and_few_modules(job):
    callback = "+callbacks.crash._target_=tests.support.plugins.Crash"
    modules = job("dataset=willow", callback).training_code
    assert {"tests.support.plugins", "hnn_lightning.data.willow"} < set(modules)
    default_modules = job("dataset=willow").training_code
    for excluded in "results", "files", "errors", "features":
        assert not any(excluded in module for module in default_modules)
    packages = {module.split(".")[1] for module in default_modules}
    assert not packages & {"api", "estimation", "io", "jobs", "matchers", "report", "solvers"}
    assert len(default_modules) < 57


@pytest.mark.parametrize("model", ["hnn", "hnn_directed", "factored"])
def test_description_records_hyperedge_type_of_training_set(job, model):
    attributes = "dataset.train.attributes=1"
    planned = job("dataset=hypergraphs", f"model={model}", attributes)
    builder = planned.description.build().builder
    features = planned.training_data.draw_training_pair(0).source_set.hyperedges.features
    assert (builder.rule, builder.feature_size, builder.directed) == (
        "given",
        features.shape[1],
        True,
    )
    assert job(f"model={model}").config["model"]["hyperedges"] == "sampled"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=transformer", "model=transformer needs coordinates"),
        ("model.hyperedges=knn", "model.hyperedges=knn: needs coordinates"),
        ("model.order=5", "model.order=5: must be 2, 3 or 4"),
    ],
)
def test_planning_rejects_models_that_cannot_take_hypergraphs(job, overrides, message):
    with pytest.raises(ValueError, match=message):
        job("dataset=hypergraphs", overrides)


def test_notices_name_data_settings_that_differ_between_models(job):
    def format_notices(*models):
        commands = [("dataset=willow", f"model={model}") for model in models]
        return " ".join(iter_notices([job(*overrides) for overrides in commands], commands))

    assert "different pairs: dataset.train.outliers" in format_notices("hnn", "factored")
    assert not format_notices("nearest", "factored")


@pytest.mark.parametrize(
    "overrides",
    [
        "dataset=shapes dataset.train.most_points=20",
        "dataset=willow dataset.split=validation dataset.train.holdout=0.4",
    ],
)
def test_solver_identity_includes_training_settings_that_affect_test_pairs(job, overrides, capsys):
    *base_overrides, setting = overrides.split()
    assert (
        job("model=hgm", *base_overrides, setting).directory
        != job("model=hgm", *base_overrides).directory
    )
    assert "No effect" not in capsys.readouterr().out


def test_training_identity_includes_a_null_argument(job):
    with_null = job("callbacks=ema", "+callbacks.ema.use_buffers=null")
    assert with_null.training != job("callbacks=ema").training


def test_training_identity_includes_a_class_named_by_import_path(job):
    override = "+model.columns={_target_:hydra.utils.get_class,path:tests.support.faults.FaultyHNN}"
    assert "tests.support.faults" in job("model=nearest", override).training_code


def test_loss_target_and_its_arguments_count_in_training_identity(job):
    target = "loss._target_=hnn_lightning.training.losses.compute_focal_loss"
    jobs = job(), job("loss=focal"), job(target), job(target, "+loss.gamma=1")
    assert len({planned.training.path for planned in jobs}) == 4
    assert jobs[1].config["loss"] == job("loss.name=focal").config["loss"] == "focal"
    assert job("experiment=paper", "loss=focal").config["loss"] == "focal"
    with pytest.raises(UserError, match=r"loss\.gama"):
        job(target, "+loss.gama=1")


def test_partial_follows_training_protocol(job):
    def is_partial(*overrides):
        return job("dataset=spair71k", *overrides).description.arguments["partial"]

    assert not is_partial("model=hnn")
    assert is_partial("model=hnn", "model.partial=true")
    assert is_partial("model=factored", "dataset.protocol=unfiltered")
    assert not is_partial("model=factored", "dataset.protocol=unfiltered", "model.partial=false")


def test_transformer_recipe_trains_once_for_both_protocols(job):
    common = job("dataset=spair71k", "model=transformer")
    unfiltered = job("dataset=spair71k", "model=transformer", "dataset.protocol=unfiltered")
    assert common.training == unfiltered.training and common.directory != unfiltered.directory
    assert common.description.arguments["label_count"] == 16
