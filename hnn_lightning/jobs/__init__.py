"""From a Hydra config to results. `run.execution.run_job` is the path of one job."""
