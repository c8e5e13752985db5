"""A scoring job that a test can hold in mid-task. Its model is the zero-shot one, whose LLM answers when told to."""

import threading

from pctl.scheduler import routes
from pctl.scheduler.broker import queue_name
from tests.llm_stand_in import StandIn
from tests.system import until

WORDS = {"smears": "Smears", "doubt": "Doubt", "slogans": "Slogans"}


def dump(count, held=(), name="row"):
    """The rows at the places in `held` get no answer while the LLM is closed."""
    words = list(WORDS)
    return [
        {
            "id": f"{name}-{number}",
            "text": f"{name} {number} is full of {words[number % 3]}" + " held" * (number in held),
        }
        for number in range(count)
    ]


def calm(rows):
    return [(row["id"], [label for word, label in WORDS.items() if word in row["text"]], "ok") for row in rows]


def outcome(system, job):
    return [(row["id"], row["labels"], row["status"]) for row in system.results(job)]


class GatedLlm(StandIn):
    def __init__(self, **options):
        super().__init__(answer=self._hold, **options)
        self.gate = threading.Event()

    def __exit__(self, *error):
        self.gate.set()
        super().__exit__(*error)

    def _hold(self, request):
        if (request.post or "").endswith("held"):
            self.gate.wait()

    def asked(self, ending=""):
        return [request.post for request in self.requests if request.post.endswith(ending)]

    def until_holding(self, times=1):
        until(lambda: len(self.asked("held")) >= times)


def prepare(system, llm):
    system.env |= llm.environment
    system.submit("train", "--recipe", "zero-shot", "--wait")
    return system


def llm_queue(system):
    return queue_name(system.store, routes.fingerprint(system.store, system.settings.llm).route(local=False))


def score(system, rows, shard_rows=4, **options):
    file = system.write(f"{rows[0]['id']}-of-{len(rows)}.jsonl", rows)
    return system.submit("score", file, "--model", "zero-shot", "--shard-rows", shard_rows, **options)
