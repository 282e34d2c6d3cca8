"""A program: audio on standard input, its words on standard output. Its argument: a model's name or folder.

It is a process of its own so that it can be stopped, and so that the model's memory is freed after each clip.
"""

import io
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

MAX_MINUTES = 15
SAMPLE_RATE = 16_000  # what Whisper listens at
MAX_SAMPLES = MAX_MINUTES * 60 * SAMPLE_RATE
NOT_AUDIO, TOO_LONG = 3, 4


def decode(audio: bytes) -> Any:
    """The clip as mono samples, cut off just past the longest allowed. None if it holds no audio that can be read.

    faster-whisper's own decoder gives PyAV an option that PyAV 19 refuses, and reads a clip of any length.
    """
    av, numpy = import_module("av"), import_module("numpy")
    resampler, frames, count = av.AudioResampler("s16", "mono", SAMPLE_RATE), [], 0
    # A clip that is damaged part of the way through keeps what came before.
    with suppress(av.FFmpegError, IndexError, ValueError), av.open(io.BytesIO(audio)) as container:
        for frame in container.decode(audio=0):
            for resampled in resampler.resample(frame):
                frames.append(resampled.to_ndarray()[0])
                count += resampled.samples
            if count > MAX_SAMPLES:
                break
        frames += [rest.to_ndarray()[0] for rest in resampler.resample(None)]
    return numpy.concatenate(frames).astype("float32") / 32768 if frames else None


def main(name: str) -> int:
    if (samples := decode(sys.stdin.buffer.read())) is None:
        return NOT_AUDIO
    if len(samples) > MAX_SAMPLES:
        return TOO_LONG
    faster_whisper = import_module("faster_whisper")
    try:
        model = faster_whisper.WhisperModel(name, "cpu", compute_type="int8", local_files_only=True)
    except (OSError, RuntimeError):  # it is not downloaded yet, or only in part
        model = faster_whisper.WhisperModel(name, "cpu", compute_type="int8")
    segments, _ = model.transcribe(samples, vad_filter=True)  # without the filter, it makes up words for silence
    sys.stdout.buffer.write("".join(segment.text for segment in segments).encode())
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
