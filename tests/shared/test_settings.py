import pytest

from pctl.shared.errors import InputError
from pctl.shared.settings import Settings


def test_secrets_are_masked_wherever_they_stand():
    secrets = {"PCTL_LLM_KEY": "sk-0123456789", "AWS_SECRET_ACCESS_KEY": "aws/secret+key"}
    settings = Settings.from_environment(secrets | {"PCTL_BROKER": "rediss://me:p%40ss-word@host:1/0"})
    text = f"{settings.broker} refused p@ss-word, sk-0123456789, aws/secret+key and https://u:other@example.org/"
    assert settings.mask(text) == "rediss://me:***@host:1/0 refused ***, ***, *** and https://u:***@example.org/"
    assert not any(secret in repr(settings) for secret in ("p%40ss", *secrets.values()))


def test_a_placeholder_key_does_not_blot_out_parts_of_words():
    assert Settings.from_environment({"PCTL_LLM_KEY": "x"}).mask("the text") == "the text"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PCTL_BROKER", "amqp://host"),
        ("PCTL_BROKER", "redis://:s3cret/x@host:1/0"),
        ("PCTL_STORE", "gs://bucket"),
        ("PCTL_CACHE_GB", "nan"),
        ("PCTL_SILENCE_SECONDS", "0"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        Settings.from_environment({name: value})


def test_a_blank_setting_is_no_setting():
    assert Settings.from_environment({"PCTL_BROKER": " "}).broker is None


def test_the_llms_concurrency_and_timeout_are_read_and_checked():
    env = {"PCTL_LLM_URL": "http://127.0.0.1/v1", "PCTL_LLM_MODEL": "small"}
    llm = Settings.from_environment(env | {"PCTL_LLM_CONCURRENCY": "2", "PCTL_LLM_TIMEOUT_SECONDS": "0.5"}).llm
    assert (llm.concurrency, llm.timeout) == (2, 0.5)
    for name, value in [("CONCURRENCY", "0"), ("CONCURRENCY", "1.5"), ("TIMEOUT_SECONDS", "soon")]:
        with pytest.raises(InputError, match=f"PCTL_LLM_{name}"):
            Settings.from_environment(env | {f"PCTL_LLM_{name}": value})
