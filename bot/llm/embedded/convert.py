"""A program that downloads a SmolLM2 model and converts it to 8-bit GGUF.

Usage: convert.py SOURCE TARGET, where SOURCE is a folder or REPOSITORY@REVISION. Progress goes to stderr, and the
cause of a failure to stdout. It runs apart from the bot, so that its gigabyte of memory is given back.
"""

import json
import logging
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from filelock import FileLock, Timeout
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def install(source: str, target: Path) -> None:
    """Fetch and convert the model.

    `target` appears whole or not at all. Of several processes, one does the work and the others wait.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with _lock(target):
        if target.exists():
            return
        scratch = target.with_suffix(".partial")
        scratch.mkdir(exist_ok=True)
        folder = Path(source) if Path(source).is_dir() else _download(source, scratch)
        print("Converting the model…", file=sys.stderr)
        _convert(folder, scratch / target.name)
        (scratch / target.name).replace(target)
        shutil.rmtree(scratch)


def _lock(target: Path) -> AbstractContextManager[object]:
    lock = FileLock(target.with_suffix(".lock"))
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another process that is fetching the model…", file=sys.stderr)
        return lock.acquire()


def _download(source: str, folder: Path) -> Path:
    repository, _, revision = source.partition("@")
    print(f"Downloading {repository} from Hugging Face. This happens once.", file=sys.stderr)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    for name in _FILES:
        hf_hub_download(repository, name, revision=revision, local_dir=folder)
    return folder


def _convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in _tensors(folder / "model.safetensors"):
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring dimensions of a head, where Hugging Face rotates its two halves.
            tensor = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        if not (gguf_name := names.get_name(name, try_suffixes=(".weight",))):
            raise ValueError(f"{name} is not a tensor of a Llama model")
        if tensor.ndim == 1:
            writer.add_tensor(gguf_name, tensor)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(tensor, _QUANTIZATION), raw_dtype=_QUANTIZATION)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"])


def _tensors(file: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Read the tensors by hand, since safetensors cannot give NumPy a bfloat16, the upper half of a float32."""
    with file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        header.pop("__metadata__", None)
        data_start = stream.tell()
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            stream.seek(data_start + start)
            halves = np.frombuffer(stream.read(end - start), "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        install(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
        sys.exit(1)
