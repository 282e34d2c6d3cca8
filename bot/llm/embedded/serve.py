"""A program that serves one GGUF file on loopback, in the OpenAI protocol.

It reads its settings as a line of JSON, prints its address, and lives until its stdin closes. The system closes that
however the parent dies.
"""

import json
import os
import sys

import xllamacpp  # type: ignore[import-untyped]


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    answer = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # llama.cpp writes to both
    server = xllamacpp.Server(_parameters(settings["file"], settings["key"], settings["context"]))
    print(server.listening_address, file=answer, flush=True)
    sys.stdin.read()
    os._exit(0)  # an orderly exit would wait for the answer being generated


def _parameters(file: str, key: str, context: int) -> xllamacpp.CommonParams:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = file
    parameters.hostnames = ["127.0.0.1"]
    parameters.api_keys = [key]
    parameters.ui = False
    parameters.verbosity = 1  # errors only
    parameters.n_ctx = context
    parameters.n_parallel = 1
    parameters.n_batch = 128  # it notices a cancelled request only between batches
    parameters.cache_ram_mib = 256
    # Its threads wait for each other by spinning, so on a busy machine one too many slows it tenfold or worse.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = min(8, max(1, cores // 2))
    return parameters


if __name__ == "__main__":
    main()
