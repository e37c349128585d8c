"""The relational learner: language bias, episodes, checkpoints and rule files."""
