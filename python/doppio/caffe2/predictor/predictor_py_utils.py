"""Reading and writing the entries of a MetaNetDef."""

from collections.abc import Iterable
from typing import Any

from doppio._core import Error


def get_comp_name(string: str, name: str) -> str:
    """The key of a part, in a MetaNetDef that may hold several named predictors."""
    return f"{string}_{name}" if name else string


def GetNet(meta_net_def: Any, key: str) -> Any:
    return _find(meta_net_def.nets, key)


def GetPlan(meta_net_def: Any, key: str) -> Any:
    return _find(meta_net_def.plans, key)


def GetBlobs(meta_net_def: Any, key: str) -> list[str]:
    return list(_find(meta_net_def.blobs, key) or ())


def GetApplicationSpecificInfo(meta_net_def: Any, key: str) -> Any:
    return _find(meta_net_def.applicationSpecificInfo, key)


def AddNet(meta_net_def: Any, net_name: str, net_def: Any) -> None:
    meta_net_def.nets.add(key=net_name, value=net_def)


def AddPlan(meta_net_def: Any, plan_name: str, plan_def: Any) -> None:
    meta_net_def.plans.add(key=plan_name, value=plan_def)


def AddBlobs(meta_net_def: Any, blob_name: str, blob_def: Iterable[Any]) -> None:
    names = _find(meta_net_def.blobs, blob_name)
    if names is None:
        names = meta_net_def.blobs.add(key=blob_name).value
    names.extend(map(str, blob_def))


def ReplaceBlobs(meta_net_def: Any, blob_name: str, blob_def: Iterable[Any]) -> None:
    names = _find(meta_net_def.blobs, blob_name)
    if names is None:
        raise Error(f'the MetaNetDef has no list of blobs called "{blob_name}"')
    names[:] = map(str, blob_def)


def _find(entries: Iterable[Any], key: str) -> Any:
    return next((entry.value for entry in entries if entry.key == key), None)
