"""The base of every record that is validated at the edge, hashed into a key, or kept in the store."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from pctl.shared.errors import InputError


class Spec(BaseModel):
    # Building a validator takes milliseconds, and a command uses few of them. An alias is a field's name in the store.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @classmethod
    def checked(cls, values: Any, origin: str) -> Self:
        """Validate what a user wrote. `origin` names where, as the start of a sentence."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                raise InputError(f"{origin} has the unknown setting {where!r}.") from None
            problem = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{origin}: {where}: {problem}." if where else f"{origin}: {problem}.") from None

    def encode(self) -> bytes:
        return self.model_dump_json().encode()


def canonical(value: Any) -> bytes:
    """JSON in which equal values give equal bytes."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
