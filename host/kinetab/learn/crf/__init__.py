"""Training algorithms for conditional random fields: boosting, Virtual Evidence Boosting and likelihood methods."""
