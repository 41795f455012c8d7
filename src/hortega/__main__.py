"""`python -m hortega`, for where the command is not on the path."""

from hortega.cli.main import main

if __name__ == "__main__":
    main()
