"""What every other part stands on: errors, results, workers, progress and storage."""
