"""Models out of the store and into it, as standard transformers and peft folders."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pctl.scheduler.registry.model_card import model_card
from pctl.scheduler.registry.model_folder import model_files, output_names, read_config
from pctl.scheduler.registry.standalone import is_classifier, make_standalone
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import Label, LabelSet, persuasion_labels
from pctl.shared.records import files
from pctl.shared.records.files import Stored
from pctl.shared.records.member import CARD, MemberCard
from pctl.shared.records.model import Member, Model
from pctl.shared.spec import Spec
from pctl.shared.store import Store, transfer

MANIFEST = "pctl-model.json"
"""The model's own record, as the store has it. Its members lie beside it, in the same order."""


def export_model(store: Store, model: Model, folder: Path) -> None:
    """The folder appears whole or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another name.")
    draft = folder.resolve().with_name(f".{folder.resolve().name}.{uuid.uuid4().hex}")
    try:
        draft.mkdir(parents=True)
        for name, stored in dict(_parts(model)).items():
            transfer.load(store, stored, draft / name)
        folders = [draft / _member_folder(place) for place in range(len(model.members))]
        model = model.model_copy(update={"members": tuple(map(_standalone, model.members, folders, strict=True))})
        (draft / MANIFEST).write_text(model.model_dump_json(indent=2, exclude={"rows"}), encoding="utf-8")
        (draft / "README.md").write_text(model_card(model, all(map(is_classifier, folders))), encoding="utf-8")
        draft.replace(folder.resolve())
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def import_model(store: Store, folders: Sequence[Path], name: str, labels: LabelSet | None, scratch: Path) -> Model:
    """One exported model, or members and multi-label classifiers to vote together. It is not yet published."""
    if any((folder / MANIFEST).exists() for folder in folders):
        if len(folders) > 1 or labels:
            raise InputError(
                "An exported model is imported alone, with its own labels. To mix members, name their folders."
            )
        model = _read(folders[0] / MANIFEST, Model)
        members = [_exported(store, model, folders[0], place) for place in range(len(model.members))]
        return model.model_copy(update={"name": name, "job": None, "rows": {}, "members": tuple(members)})
    # A member that still lies in its export takes the labels, the thresholds and any base from there.
    homes = [_home(folder) for folder in folders]
    first = next((home[0] for home in homes if home), None)
    labels = labels or (first.labels if first else _label_set(_card(folders[0]).labels))
    members = [
        _exported(store, home[0], folder.resolve().parent, home[1]).model_copy(update={"weight": 1.0})
        if home and home[0].labels == labels
        else _classifier(store, folder, labels, scratch)
        for folder, home in zip(folders, homes, strict=True)
    ]
    ours = all((folder / CARD).exists() for folder in folders)
    threshold, reads = (first.threshold, first.reads) if first else (0.25 if ours else 0.5, "english")
    leaky = any(home[0].leaky for home in homes if home)
    rule = first.rule_fields if first and first.labels == labels else {"labels": labels, "threshold": threshold}
    return Model(name=name, members=tuple(members), reads=reads, leaky=leaky, **rule)


def _standalone(member: Member, folder: Path) -> Member:
    if not is_classifier(folder):
        return member
    make_standalone(folder)
    return member.model_copy(update={"files": files.describe(files.files_in(folder))})


def _parts(model: Model) -> Iterator[tuple[str, Stored]]:
    for place, member in enumerate(model.members):
        if isinstance(member.files, Stored):
            yield _member_folder(place), member.files
        if isinstance(member.base, Stored):
            yield _base_folder(member.base), member.base


def _member_folder(place: int) -> str:
    return f"member-{place + 1}"


def _base_folder(base: Stored) -> str:
    return f"base-{base.digest[:8]}"


def _home(folder: Path) -> tuple[Model, int] | None:
    if not (manifest := folder.resolve().parent / MANIFEST).exists():
        return None
    model = _read(manifest, Model)
    places = [place for place in range(len(model.members)) if _member_folder(place) == folder.resolve().name]
    return (model, places[0]) if places else None


def _exported(store: Store, model: Model, root: Path, place: int) -> Member:
    def stored_again(folder: Path, stored: Stored) -> Stored:
        paths = {name: folder / name for name in stored.files}
        for name, path in paths.items():
            if not path.is_file() or files.hash_file(path) != stored.files[name]:
                raise InputError(f"{path} is missing, or differs from what was exported. Copy the folder again.")
        return transfer.save(store, paths)

    member = model.members[place]
    if not isinstance(member.files, Stored):
        raise InputError(f"{root / MANIFEST} was not written by `pctl models export`.")
    update = {"files": stored_again(root / _member_folder(place), member.files)}
    if isinstance(member.base, Stored):
        update["base"] = stored_again(root / _base_folder(member.base), member.base)
    return member.model_copy(update=update)


def _classifier(store: Store, folder: Path, labels: LabelSet, scratch: Path) -> Member:
    card = _card(folder)
    if not is_classifier(folder):
        raise InputError(
            f"{folder} is a {card.kind} member, which is imported from within its exported model's folder."
        )
    names = [labels.find(name) or name for name in card.labels]
    if sorted(names) != sorted(labels.names):
        odd = min(set(names) ^ set(labels.names), default=names[0])
        raise InputError(f"{folder} has other labels than the model, such as {odd!r}. Members must share their labels.")
    if not any(folder.glob("*.safetensors")) or not any(folder.glob("tokenizer*.json")):
        raise InputError(f"{folder} lacks safetensors weights or a tokenizer. Save both with `save_pretrained`.")
    card.model_copy(update={"labels": tuple(names)}).write(scratch)
    stored = transfer.save(store, model_files(folder) | {CARD: scratch / CARD})
    return Member(title=folder.resolve().name, kind=card.kind, files=stored)


def _card(folder: Path) -> MemberCard:
    if (folder / CARD).exists():
        return _read(folder / CARD, MemberCard)
    config: dict[str, Any] = read_config(folder / "config.json", str(folder))
    # A sigmoid of logits that were trained under a softmax would look like probabilities, and be none.
    if config.get("problem_type") != "multi_label_classification":
        raise InputError(
            f'{folder} is not a multi-label classifier. If it was trained as one, set "problem_type" to '
            '"multi_label_classification" in its config.json.'
        )
    return MemberCard(kind="encoder", labels=tuple(output_names(config)))


def _label_set(names: Sequence[str]) -> LabelSet:
    """With the techniques' hierarchy and meanings, if all the names are techniques."""
    ours = persuasion_labels()
    found = {ours.find(name) for name in names}
    if found.issubset(ours.labels):
        return LabelSet(
            labels={name: label for name, label in ours.labels.items() if name in found}, groups=ours.groups
        )
    return LabelSet.checked({"labels": dict.fromkeys(names, Label())}, "The classifier's labels")


def _read[R: Spec](path: Path, kind: type[R]) -> R:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is damaged, or was written by a later version of pctl.") from None
