import random

from tfbackend import versions


def test_versions_are_found_in_any_surroundings():
    generator = random.Random(4)
    for _ in range(500):
        version = tuple(generator.randrange(200) for _ in range(generator.randrange(1, 5)))
        text = (
            generator.choice(["", "bazel ", "v"])
            + versions.dotted(version)
            + generator.choice(["", "rc1", "- (@non-git)", ".x"])
        )
        assert versions.numbers(text) == version
    assert versions.numbers("latest") == ()
