"""Names that Caffe2's programs use, and that Python or NumPy has since dropped in favour of a synonym."""

import collections
import collections.abc
import pickle
import sys
import unittest

import numpy as np

_NUMPY = {
    "asscalar": lambda array: array.item(),
    "complex": complex,
    "float": float,
    "float_": np.float64,
    "int": int,
    "object": object,
    "product": np.prod,
    "str": str,
    "Inf": np.inf,
    "NaN": np.nan,
}
_ASSERTIONS = {
    "assertAlmostEquals": "assertAlmostEqual",
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertRaisesRegexp": "assertRaisesRegex",
}


def restore_old_names() -> None:
    for name, meaning in _NUMPY.items():
        vars(np).setdefault(name, meaning)
    for name in ("Callable", "Iterable", "Mapping", "MutableMapping", "Sequence"):
        vars(collections).setdefault(name, getattr(collections.abc, name))
    for old, new in _ASSERTIONS.items():
        setattr(unittest.TestCase, old, getattr(unittest.TestCase, new))
    sys.modules.setdefault("cPickle", pickle)
