"""What the environment says, read once at the entry point."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

import platformdirs

from pctl.shared.errors import InputError

QUIET_LIBRARIES = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}
"""Defaults for the environment of a process that loads models."""

_URL_PASSWORD = re.compile(r"(?P<user>://[^/:@\s]*:)(?P<password>\S+)(?=@)")


@dataclass(frozen=True, kw_only=True)
class Llm:
    """An OpenAI-compatible endpoint. Only `model` may go into a task or a log."""

    url: str = field(repr=False)
    model: str
    key: str = field(default="", repr=False)
    concurrency: int = 16
    """The most requests that one task has in flight."""
    timeout: float = 180.0
    """Seconds to wait for one reply. A local server may answer the requests in flight one after another."""

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self | None:
        url, model = env.get("PCTL_LLM_URL"), env.get("PCTL_LLM_MODEL")
        if not (url and model):
            return None
        concurrency = env.get("PCTL_LLM_CONCURRENCY", str(cls.concurrency))
        if not re.fullmatch(r"[0-9]{1,4}", concurrency) or not 1 <= int(concurrency) <= 1000:
            raise InputError(f"PCTL_LLM_CONCURRENCY must be a whole number from 1 to 1000, not {concurrency!r}.")
        return cls(
            url=url,
            model=model,
            key=env.get("PCTL_LLM_KEY", ""),
            concurrency=int(concurrency),
            timeout=_positive(env, "PCTL_LLM_TIMEOUT_SECONDS", cls.timeout),
        )


@dataclass(frozen=True, kw_only=True)
class Settings:
    store: str
    cache: Path
    cache_bytes: int = 50 * 10**9
    broker: str | None = field(default=None, repr=False)
    llm: Llm | None = None
    silence: float = 45.0
    """Seconds without a heartbeat after which an attempt counts as dead."""
    checkpoint_seconds: float = 240.0
    stall: float = 1800.0
    """Seconds without progress after which an attempt counts as hung."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What these settings were read from, to hand on to the processes that pctl starts."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        env = {name: value.strip() for name, value in environment.items() if value.strip()}
        store = env.get("PCTL_STORE") or str(platformdirs.user_data_path("pctl") / "store")
        broker = env.get("PCTL_BROKER")
        if broker and not broker.startswith(("redis://", "rediss://")):
            raise InputError("PCTL_BROKER must start with redis:// or rediss://. Unset it to work on one machine.")
        try:
            _ = urlsplit(broker or "").port
        except ValueError:  # Its message quotes a part of the password.
            raise InputError("PCTL_BROKER is not a valid URL. Percent-encode its password, as %2F for /.") from None
        if "://" in store and not store.startswith("s3://"):
            raise InputError("PCTL_STORE must be a folder or s3://bucket/prefix.")
        url = env.get("PCTL_LLM_URL")
        passwords = [match["password"] for match in _URL_PASSWORD.finditer(f"{broker} {url}")]
        keys = [
            env.get(name, "") for name in ("PCTL_LLM_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN")
        ]
        llm = Llm.from_environment(env)
        return cls(
            store=store.rstrip("/") if store.startswith("s3://") else str(Path(store).expanduser().resolve()),
            cache=Path(env.get("PCTL_CACHE") or platformdirs.user_cache_path("pctl")).expanduser().resolve(),
            cache_bytes=int(_positive(env, "PCTL_CACHE_GB", cls.cache_bytes / 1e9) * 1e9),
            broker=broker,
            llm=llm,
            silence=_positive(env, "PCTL_SILENCE_SECONDS", cls.silence),
            checkpoint_seconds=_positive(env, "PCTL_CHECKPOINT_SECONDS", cls.checkpoint_seconds),
            stall=_positive(env, "PCTL_STALL_SECONDS", max(cls.stall, 3 * llm.timeout if llm else 0)),
            secrets=tuple(secret for secret in (*passwords, *map(unquote, passwords), *keys) if secret),
            environment=dict(environment),
        )

    @property
    def heartbeat(self) -> float:
        """Seconds between an attempt's heartbeats, which is also how soon it notices a cancel."""
        return min(3.0, self.silence / 8)

    def mask(self, text: str) -> str:
        """`text` without any secret, for a log, the store or the terminal."""
        text = _URL_PASSWORD.sub(r"\g<user>***", text)
        for secret in self.secrets:
            # A placeholder key such as "x" or "none" would blot out parts of ordinary words.
            text = re.sub(re.escape(secret) if len(secret) > 7 else rf"\b{re.escape(secret)}\b", "***", text)
        return text


def _positive(env: Mapping[str, str], name: str, default: float) -> float:
    text = env.get(name)
    if text is None:
        return default
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise InputError(f"{name} must be a number above 0, not {text!r}.")
    return float(text)
