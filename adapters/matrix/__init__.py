"""Matrix, as one account on a homeserver, with end-to-end encryption."""

from adapters.matrix.adapter import MatrixAdapter

__all__ = ["MatrixAdapter"]
