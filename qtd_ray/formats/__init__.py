"""What users store: models, checkpoints and shards, and the upgrade from each earlier version of their files."""
