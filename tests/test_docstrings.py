import doctest

import pytest

import sobervoice

WITH_EXAMPLES = [name for name in sobervoice.__all__ if ">>>" in (getattr(sobervoice, name).__doc__ or "")]


def test_every_public_function_has_an_example():
    assert set(filter(str.islower, sobervoice.__all__)) <= set(WITH_EXAMPLES)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for examples in doctest.DocTestFinder().find(getattr(sobervoice, name), name):
        runner.run(examples)
    assert runner.failures == 0
