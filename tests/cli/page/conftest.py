"""One store of tiny real jobs, whose texts, ids, labels and file names all look like markup."""

import json
import shutil
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from pctl.cli.main import main
from tests.system import System
from tests.tiny import keyword_rows, quick_options

MARKUP = "</style></svg><img src=x.png onerror=document.title=1>"
MATH = r"$\frac{a$ & _#010100 猫"
NAMES = {"Loaded Language": MARKUP, "Smears": MATH, "Doubt": "Doubt"}
GROUP = "<b>{{ 7 * 7 }}"
TEXTS = [
    "awful <script>document.title = 1</script>",
    "really </blockquote><h1>x</h1><!-- &lt; {{ 7 * 7 }}",
    "crook \u202eesrever \x1b[2J\x07\nשקר",
    "awful crook " + "w" * 3000,
]


def rows(count, seed, prefix):
    return [
        {
            "id": f"<i>{prefix}{row['id']}",
            "text": f"{row['text']} {prefix}",
            "labels": [NAMES[n] for n in row["labels"]],
        }
        for row in keyword_rows(count, seed)
    ]


TRAIN = rows(120, 0, "a")
DEV = rows(30, 1, "we") + [{"id": f'"><u>{at}', "text": text, "labels": []} for at, text in enumerate(TEXTS)]
DUMP = [*DEV, *DEV[:5], {"id": "blank", "text": ""}, {"id": "foreign", "text": "Привіт усім моїм друзям"}]


@dataclass
class Jobs:
    system: System
    ids: dict[str, str]

    def run(self, line, *more, status=0):
        """In this process, which is quicker. A job's name in `line` stands for its id."""
        arguments = [self.ids.get(word, word) for word in line.split()] + list(map(str, more))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.system.folder)
            patch.setenv("PCTL_STORE", self.system.env["PCTL_STORE"])
            done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return done

    def json(self, line):
        return json.loads(self.run(line, "--json").stdout)


@pytest.fixture(scope="session")
def jobs(tmp_path_factory, tiny_base):
    with System(folder := tmp_path_factory.mktemp("report")) as system:
        shutil.copytree(tiny_base, folder / "<s>base")
        (folder / "dump").mkdir()
        files = {"train": TRAIN, "<u>dev": DEV, "part": DEV[::-2], "other": rows(10, 2, "tree"), "dump/<u>dump": DUMP}
        for name, content in files.items():
            system.write(f"{name}.jsonl", content)
        lines = [f"[labels.{json.dumps(name)}]\nparents = [{json.dumps(GROUP)}]" for name in (MARKUP, MATH)]
        (folder / "labels.toml").write_text("\n".join([f'[groups]\n"{GROUP}" = []', *lines, "[labels.Doubt]"]))
        train = f"train --train train.jsonl --labels labels.toml --base <s>base {' '.join(quick_options())} --seeds"
        tuned = "--folds 2 --set thresholds.tune=per-label --set back_off=true --set epochs=6"
        waves = [
            {
                "PAIR": f"{train} 1,2 --name pair --dev <u>dev.jsonl",
                "PART": f"{train} 1 --name part --dev part.jsonl --set threshold=0.99",
                "OTHER": f"{train} 1 --name other --dev other.jsonl",
                "NO_DEV": f"{train} 1 --name no-dev",
                "FOLDS": f"{train} 1,2 --name folds --dev <u>dev.jsonl {tuned}",
                "NO_MODEL": f"{train} 1 --name no-model --no-model {tuned}",
                "LEAKY": f"{train} 1 --name leaky --dev <u>dev.jsonl --set pseudo_labels.evaluation_texts=true",
            },
            {
                "SCORE": "score dump/<u>dump.jsonl --model pair --shard-rows 7 --precision fp32",
                "BACK_OFF": "score dump --model folds --shard-rows 7 --precision fp32",
                "AUGMENT": "augment <u>dev.jsonl --method pseudo-labels --model pair",
            },
            {"VOTE": "vote SCORE BACK_OFF"},
        ]
        made = Jobs(system, {})
        for wave in waves:
            for name, line in wave.items():
                made.ids[name] = system.submit(*(made.ids.get(word, word) for word in line.split()))
            for name in wave:
                system.run("wait", made.ids[name])
        yield made
