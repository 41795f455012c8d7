"""The command line, which only translates to library calls."""
