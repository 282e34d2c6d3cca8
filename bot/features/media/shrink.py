"""A program that scales an image down. Run as `shrink.py MAX_BYTES`, it reads stdin and writes a JPEG to stdout.

It is a process of its own, so that no image can crash or stall the bot.
"""

import io
import resource
import sys
from contextlib import suppress

PIXELS = 4_000_000
MAX_SIDE = 7900
"""Some providers refuse a longer side. A long screenshot keeps more of its width this way than in a square."""
MAX_SOURCE_PIXELS = 250_000_000
MAX_MEMORY = 1_000_000_000
TOO_MANY_PIXELS = 3


def shrink(data: bytes, max_bytes: int) -> bytes:
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # judged below, with a code of its own
    image: Image.Image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "WEBP"))
    if (pixels := image.width * image.height) > MAX_SOURCE_PIXELS:
        raise MemoryError
    scale = min((PIXELS / pixels) ** 0.5, MAX_SIDE / max(image.size), 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    image.draft("RGB", size)  # a JPEG is then decoded at a fraction of its size
    if image.mode.startswith("I"):  # 16 bits of grey, which would be clipped to white
        image = image.point(lambda value: value / 256)
    if image.mode not in ("RGB", "RGBA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail(size)
    image = ImageOps.exif_transpose(image)
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    while True:
        flat.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        if jpeg.tell() <= max_bytes or max(flat.size) < 100:
            return jpeg.getvalue()
        flat.thumbnail((max(flat.width * 3 // 4, 1), max(flat.height * 3 // 4, 1)))


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    try:
        sys.stdout.buffer.write(shrink(sys.stdin.buffer.read(), int(sys.argv[1])))
    except MemoryError:
        sys.exit(TOO_MANY_PIXELS)
