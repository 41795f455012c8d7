"""From files and frames to `Observations`."""
