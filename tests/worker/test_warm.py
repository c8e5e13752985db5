from pctl.worker import warm


def test_only_what_was_loaded_last_stays():
    first = warm.reuse("a", object)
    assert warm.reuse("a", object) is first
    warm.reuse("b", object)
    assert warm.reuse("a", object) is not first
