"""Inputs of an exact size or depth."""


def of_size(size, make):
    """Returns `make(padding)` with the padding for which its `ByteSize` or length is `size`."""
    padding = 0
    for _ in range(8):  # A length's own bytes grow with it.
        made = make("x" * padding)
        missing = size - (made.ByteSize() if hasattr(made, "ByteSize") else len(made))
        if missing == 0:
            return made
        padding += missing
    raise AssertionError(f"no padding gives {size} bytes")


def shares(total, most):
    """Sizes of up to `most` that add up to `total`."""
    return [min(most, total - start) for start in range(0, total, most)]


def nested(levels, leaf=1):
    """A dict that is `levels` deep, counting itself."""
    return {"a": nested(levels - 1, leaf) if levels > 1 else leaf}
