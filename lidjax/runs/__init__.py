"""Running experiments: configs, sweeps, the runner, the work folder and checkpoints."""
