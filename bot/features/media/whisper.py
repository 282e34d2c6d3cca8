"""A program: audio on standard input, its words on standard output. Its argument: a model's name or folder.

It is a process of its own so that it can be stopped, and so that the model's memory is freed after each clip.
"""

import io
import sys
from importlib import import_module

MAX_MINUTES = 15
NOT_AUDIO, TOO_LONG = 3, 4


def main(name: str) -> int:
    av, faster_whisper = import_module("av"), import_module("faster_whisper")
    audio = sys.stdin.buffer.read()
    try:
        with av.open(io.BytesIO(audio)) as container:
            if (container.duration or 0) > MAX_MINUTES * 60 * av.time_base:
                return TOO_LONG
        samples = faster_whisper.decode_audio(io.BytesIO(audio))
    except (av.FFmpegError, IndexError):
        return NOT_AUDIO
    try:
        model = faster_whisper.WhisperModel(name, "cpu", compute_type="int8", local_files_only=True)
    except (OSError, RuntimeError):  # it is not downloaded yet, or only in part
        model = faster_whisper.WhisperModel(name, "cpu", compute_type="int8")
    segments, _ = model.transcribe(samples, vad_filter=True)  # without the filter, it makes up words for silence
    sys.stdout.buffer.write("".join(segment.text for segment in segments).encode())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
