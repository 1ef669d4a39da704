"""Every operator, as a function of arrays with its attributes as keywords.

Three more keywords apply to all: `device`, `outputs` (how many to return, if not only the required ones) and
`random_seed`. Several outputs come as a tuple.
"""

from doppio import _core


def __getattr__(name: str) -> _core.Operator:
    if name not in _core.operator_names():
        raise AttributeError(f"doppio has no operator {name}")
    operator = _core.Operator(name)
    operator.__doc__ = _core.operator_reference(name)
    globals()[name] = operator
    return operator


def __dir__() -> list[str]:
    return _core.operator_names()
