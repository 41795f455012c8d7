"""SINDy and its ensembles: sparse regression of slopes or steps on a library of terms."""
