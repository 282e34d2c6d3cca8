"""Turns texts into vectors, with an ONNX model on this machine or an OpenAI-compatible endpoint."""

import asyncio
import threading
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator

from bot import CardloopError, Config, ConfigError
from bot.kit.extras import install_command
from bot.kit.settings import Name, Section
from bot.kit.text import clip

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_LOCAL_NEEDS = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")


class RecallConfig(Section, at="recall"):
    embeddings: Annotated[str, BeforeValidator(lambda value: "off" if value is False else value)] = "auto"
    provider: Name | None = None
    """Who serves the `embeddings` model. With none, it runs on this machine."""


class Embedder(Protocol):
    name: str

    async def embed(self, texts: list[str]) -> list[list[float]]:
        """One vector for each text. Raises `CardloopError` if it cannot make them just now."""


def choose(config: Config) -> Embedder | None:
    """The embedder that the configuration asks for, or None for keywords alone."""
    model, provider = RecallConfig.of(config).embeddings.strip(), RecallConfig.of(config).provider
    if model.lower() == "off":
        return None
    installed = all(map(find_spec, ["numpy"] if provider else _LOCAL_NEEDS))
    if model.lower() == "auto":
        if provider:
            raise ConfigError(f"recall.provider needs a model. Set recall.embeddings to one that {provider} serves.")
        return LocalEmbedder(DEFAULT_MODEL, config.folder) if installed else None
    if not installed:
        remedy = f"Set it to off, or run: {install_command('embeddings')}"
        raise ConfigError(f"recall.embeddings needs the `embeddings` extra. {remedy}")
    return RemoteEmbedder(model, provider, config) if provider else LocalEmbedder(model, config.folder)


class LocalEmbedder:
    """An ONNX model on this machine, loaded at its first use."""

    def __init__(self, name: str, config_folder: Path) -> None:
        self.name, self._folder = name, config_folder / Path(name).expanduser()
        self._loading: Future[tuple[Any, Any]] | None = None

    async def embed(self, texts: list[str]) -> list[list[float]]:
        if self._loading is None:
            self._loading = Future()
            self._loading.set_running_or_notify_cancel()  # so that a caller who gives up does not cancel it for all
            # A daemon, because a stalled download must not keep the bot from stopping.
            threading.Thread(target=self._load, args=[self._loading], daemon=True).start()
        try:
            tokenizer, session = await asyncio.wrap_future(self._loading)
            # One at a time: a quantised model's output depends on what else is in the batch.
            return await asyncio.to_thread(lambda: [_mean_pooled(tokenizer, session, text) for text in texts])
        except Exception as error:  # these libraries share no narrower class
            self._loading = None
            raise CardloopError(
                f"Cannot use the embedding model {self.name} ({clip(' '.join(str(error).split()), 200)}). Set "
                "recall.embeddings to an ONNX model on huggingface.co that this machine can reach, a folder, or off."
            ) from None

    def _load(self, loading: Future[tuple[Any, Any]]) -> None:
        try:
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer

            weights, vocabulary = self._files()
            tokenizer = Tokenizer.from_file(str(vocabulary))
            tokenizer.no_padding()
            tokenizer.enable_truncation(MAX_TOKENS)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # the other cores are for answering
            session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
            loading.set_result((tokenizer, session))
        except Exception as error:
            loading.set_exception(error)

    def _files(self) -> tuple[Path, Path]:
        from huggingface_hub import file_exists, hf_hub_download, try_to_load_from_cache

        def on_disk(name: str) -> Path | None:
            found = self._folder / name if self._folder.is_dir() else try_to_load_from_cache(self.name, name)
            return Path(found) if isinstance(found, str | Path) and Path(found).is_file() else None

        def first_of(*names: str) -> Path:
            if found := next(filter(None, map(on_disk, names)), None):
                return found
            for name in () if self._folder.is_dir() else names:
                if file_exists(self.name, name):
                    return Path(hf_hub_download(self.name, name))
            raise FileNotFoundError(f"it has no {' or '.join(names)}")

        return first_of(*_WEIGHTS), first_of("tokenizer.json")


def _mean_pooled(tokenizer: Any, session: Any, text: str) -> list[float]:
    import numpy as np

    ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    states = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})[0]
    return list(np.atleast_2d(states[0]).mean(axis=0).tolist())


class RemoteEmbedder:
    """A provider's `/embeddings` endpoint."""

    def __init__(self, model: str, provider: str, config: Config) -> None:
        from bot import Catalog

        catalog = Catalog(config)
        self.name, self._model = str(catalog.resolve(model, provider)), model
        self._service = catalog.service(provider)

    async def embed(self, texts: list[str]) -> list[list[float]]:
        import httpx

        from bot.kit.http import network_errors, open_transport

        service = self._service
        url = httpx.URL(service.url("/embeddings"))
        failures: tuple[type[Exception], ...] = (*network_errors(), ValueError, LookupError, TypeError)
        try:
            async with httpx.AsyncClient(transport=open_transport(url, service.route()), timeout=60) as client:
                response = await client.post(url, headers=service.bearer, json={"model": self._model, "input": texts})
            if response.is_success:
                rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
                return [list(map(float, row["embedding"])) for row, _ in zip(rows, texts, strict=True)]
            cause = f"HTTP {response.status_code}"  # not its body, which may quote a message
        except failures as error:
            cause = type(error).__name__
        raise CardloopError(
            f"{service.host} gave no embeddings ({cause}). "
            f"Check recall.embeddings, and the address and key of the provider {service.name}."
        )
