"""Vector kernels that solve one model for many parameter sets at once."""
