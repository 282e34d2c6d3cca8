"""Reads a download, or any stream of bytes, up to a limit."""

from collections.abc import AsyncIterable


async def read_capped(chunks: AsyncIterable[bytes], limit: int) -> tuple[bytes, bool]:
    """The first `limit` bytes, and whether there were more. The rest is never read."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > limit:
            del data[limit:]
            return bytes(data), True
    return bytes(data), False
