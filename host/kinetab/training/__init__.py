"""Training: the method registry, the task that a method receives, and the methods in `states` and `gestures`."""
