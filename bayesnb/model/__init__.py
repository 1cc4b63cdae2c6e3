"""From batches to statistics, to a fitted model, to predictions."""
