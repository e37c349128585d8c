"""Description, plausibility checks and plots of loaded recordings."""
