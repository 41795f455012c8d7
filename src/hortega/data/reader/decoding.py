"""From the bytes of a table or a model to its text."""

# These files have too few letters to tell one code page from another, so others must be named.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def encoding_of(content: bytes) -> str | None:
    """The encoding of a file, or None if it is not text."""
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    return found["encoding"]
