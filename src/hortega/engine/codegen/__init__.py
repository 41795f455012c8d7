"""Python that writes vector machine code, and knows nothing of differential equations."""
