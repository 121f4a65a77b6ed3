"""Holds replies to what they should be."""

import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike


class Report:
    """Prints each check's result, and carries on after a failure."""

    def __init__(self) -> None:
        self.failed: list[str] = []

    @contextmanager
    def check(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        except Exception:  # noqa: BLE001
            self.failed.append(name)
            print(f"FAILED: {name}\n{traceback.format_exc(chain=False)}", flush=True)
        else:
            print(f"ok: {name} in {time.monotonic() - start:.1f} s", flush=True)

    def finish(self) -> None:
        if self.failed:
            sys.exit(f"These checks failed: {'; '.join(self.failed)}")


def equal(found: object, expected: object) -> None:
    assert found == expected, f"{found!r} is not {expected!r}"


def same_bits(found: ArrayLike, expected: ArrayLike) -> None:
    """JSON spells a float with enough digits to give back its 32 bits."""
    np.testing.assert_array_equal(np.asarray(found, np.float32), np.asarray(expected, np.float32), strict=True)


def close(found: ArrayLike, expected: ArrayLike, tolerance: float = 1e-6) -> None:
    """For a number that the command line does not print, which the check derives from those that it does."""
    equal(np.shape(found), np.shape(expected))
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=0, atol=tolerance)


def same_scores(found: Iterable[tuple[object, float]], expected: Iterable[tuple[object, float]]) -> None:
    """The same labels or indices in the same order, with the same bits in their scores."""
    ours, theirs = ([(name, np.float32(score)) for name, score in scores] for scores in [found, expected])
    assert theirs, "there is nothing to compare"
    equal(ours, theirs)


def best_first(scores: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(scores.items(), key=lambda item: -item[1])


@contextmanager
def raises(kind: type[Exception], *phrases: str, **attributes: object) -> Iterator[None]:
    """The block must fail with that class and those attributes, and the message must have each of the phrases."""
    try:
        yield
    except kind as error:
        assert all(phrase in str(error) for phrase in phrases), f"{phrases} are not all in: {error}"
        equal({name: getattr(error, name) for name in attributes}, attributes)
    else:
        raise AssertionError(f"there was no {kind.__name__}")
