# @package _global_
# Maximises the accuracy on validation pairs. Without a storage the sampler's seed is 0, so the same
# command replays its trials and resumes. With one the seed is random, so each command adds new trials.
defaults:
  - override /hydra/sweeper: optuna

dataset:
  split: validation

hydra:
  mode: MULTIRUN
  callbacks:
    best_trial:
      _target_: hnn_lightning.jobs.launch.search.BestTrialPrinter
  sweeper:
    direction: maximize
    study_name: hnn-lightning
    n_trials: 20
    n_jobs: ${concurrent_trials:${parallel}}
    max_failure_rate: 1.0
    sampler:
      seed: ${sampler_seed:${hydra.sweeper.storage}}
