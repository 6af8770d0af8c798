"""Turn traces into replays: steps that say what ran, what changed and why."""
