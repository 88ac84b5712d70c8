"""The work folder: its files, its manifest, its checkpoints, and its older formats."""
