"""A predictor as one database: its parameters, and a MetaNetDef with the nets that load and run them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, metanet_pb2, scope, workspace
from doppio.caffe2.predictor import predictor_py_utils as entries
from doppio.caffe2.predictor_constants import predictor_constants as keys

# As references, so that no name scope applies to them.
_READER = core.BlobReference(keys.PREDICTOR_DBREADER)
_DESCRIPTION = core.BlobReference(keys.META_NET_DEF)


@dataclass
class PredictorExportMeta:
    """What to export. The shapes of inputs and outputs that `shapes` does not give are those in the workspace."""

    predict_net: Any
    parameters: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    shapes: Mapping[Any, Sequence[int]] | None = None
    name: str = ""
    extra_init_net: core.Net | None = None
    global_init_net: core.Net | None = None
    net_type: str | None = None
    num_workers: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.predict_net, core.Net):
            self.predict_net = self.predict_net.Proto()
        if not isinstance(self.predict_net, caffe2_pb2.NetDef):
            raise TypeError(f"predict_net is a Net or a NetDef, not {type(self.predict_net).__name__}")
        self.parameters, self.inputs, self.outputs = (
            list(map(str, blobs)) for blobs in (self.parameters, self.inputs, self.outputs)
        )
        if len(set(self.inputs)) < len(self.inputs):
            raise Error(f"the predictor's inputs {self.inputs} repeat a name")
        if both := set(self.parameters) & {*self.inputs, *self.outputs}:
            raise Error(f"the parameters {sorted(both)} are also inputs or outputs of the predictor")


def get_meta_net_def(predictor_export_meta: PredictorExportMeta) -> Any:
    export, meta = predictor_export_meta, metanet_pb2.MetaNetDef()
    with scope.EmptyDeviceScope():
        nets = {
            keys.PREDICT_INIT_NET_TYPE: _placeholders(export),
            keys.GLOBAL_INIT_NET_TYPE: _loader(export),
            keys.PREDICT_NET_TYPE: _predictor(export),
        }
    blobs = {
        keys.PARAMETERS_BLOB_TYPE: export.parameters,
        keys.INPUTS_BLOB_TYPE: export.inputs,
        keys.OUTPUTS_BLOB_TYPE: export.outputs,
    }
    for key, net in nets.items():
        entries.AddNet(meta, entries.get_comp_name(key, export.name), net)
    for key, names in blobs.items():
        entries.AddBlobs(meta, entries.get_comp_name(key, export.name), names)
    return meta


def save_to_db(db_type: str, db_destination: str, predictor_export_meta: PredictorExportMeta, **kwargs: Any) -> None:
    """Further arguments are Save's."""
    blobs = [_DESCRIPTION, *map(core.BlobReference, predictor_export_meta.parameters)]
    with _on_host():
        workspace.FeedBlob(_DESCRIPTION, get_meta_net_def(predictor_export_meta).SerializeToString())
        _run("Save", blobs, [], db=db_destination, db_type=db_type, absolute_path=True, **kwargs)


def load_from_db(filename: str, db_type: str, device_option: Any = None) -> Any:
    """Opens the database for the global init net, and returns the MetaNetDef, on the given or current device."""
    with _on_host():
        _run("CreateDB", [], [_READER], db=filename, db_type=db_type)
        _run("Load", [_READER], [_DESCRIPTION])
    meta = metanet_pb2.MetaNetDef()
    meta.ParseFromString(workspace.FetchBlob(_DESCRIPTION))
    if device := device_option or scope.CurrentDeviceScope():
        for net in meta.nets:
            for op in net.value.op:
                op.device_option.CopyFrom(device)
    return meta


def prepare_prediction_net(filename: str, db_type: str, device_option: Any = None) -> core.Net:
    """Loads a predictor into the workspace, and returns its net, ready to run."""
    meta = load_from_db(filename, db_type, device_option)
    nets = [
        entries.GetNet(meta, key)
        for key in (keys.GLOBAL_INIT_NET_TYPE, keys.PREDICT_INIT_NET_TYPE, keys.PREDICT_NET_TYPE)
    ]
    if any(net is None for net in nets):
        raise Error(f"{filename} holds no unnamed predictor, only the nets {[net.key for net in meta.nets]}")
    for net in nets[:-1]:
        workspace.RunNetOnce(net)
    predictor = core.Net(nets[-1])
    workspace.CreateNet(predictor)
    return predictor


def _placeholders(export: PredictorExportMeta) -> Any:
    """Fills the inputs and outputs with zeros, so that the predictor can be created."""
    net = core.Net("predict-init")
    shapes = {str(name): shape for name, shape in (export.shapes or {}).items()}
    boundary = [*export.inputs, *export.outputs]
    for name in boundary:
        if name not in shapes and not workspace.HasBlob(name):
            raise Error(f'the shape of "{name}" is neither in `shapes` nor in the workspace')
        shape = shapes[name] if name in shapes else workspace.FetchBlob(name).shape
        net.ConstantFill([], core.BlobReference(name), shape=shape, value=0.0)
    net.Proto().external_input.extend(boundary)
    return _extended(net, export.extra_init_net)


def _loader(export: PredictorExportMeta) -> Any:
    net = core.Net("global-init")
    net.Load([_READER], list(map(core.BlobReference, export.parameters)))
    net.Proto().external_output.extend(export.parameters)
    return _extended(net, export.global_init_net)


def _predictor(export: PredictorExportMeta) -> Any:
    source = export.predict_net
    return caffe2_pb2.NetDef(
        name=core.Net(source.name or "predict").Name(),  # one that no other net has
        op=source.op,
        arg=source.arg,
        external_input=[*export.inputs, *export.parameters],
        external_output=export.outputs,
        type=export.net_type,
        num_workers=export.num_workers,
    )


def _extended(net: core.Net, more: core.Net | None) -> Any:
    if more is not None:
        net.AppendNet(more)
    return net.Proto()


def _on_host() -> Any:
    return core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU))


def _run(*args: Any, **kwargs: Any) -> None:
    workspace.RunOperatorOnce(core.CreateOperator(*args, **kwargs))
