"""A model with brew's layers as its methods."""

from typing import Any

from doppio._core import Error
from doppio.caffe2 import brew, caffe2_pb2, core
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.modeling.initializers import Fill


def _setting(name: str) -> Any:
    """An attribute that lives in the model's arg_scope, so that the layers follow a change to it."""

    def write(model: ModelHelper, value: Any) -> None:
        model.arg_scope.pop(name, None)
        if value is not None:
            model.arg_scope[name] = value

    return property(lambda model: model.arg_scope.get(name), write)


class CNNModelHelper(ModelHelper):
    order = _setting("order")
    use_cudnn = _setting("use_cudnn")
    cudnn_exhaustive_search = _setting("cudnn_exhaustive_search")
    ws_nbytes_limit = _setting("ws_nbytes_limit")

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
    ) -> None:
        if order not in ("NCHW", "NHWC"):
            raise Error(f'order must be "NCHW" or "NHWC", not {order!r}')
        super().__init__(name or "CNN", init_params, skip_sparse_optim=skip_sparse_optim, param_model=param_model)
        self.order, self.use_cudnn = order, use_cudnn
        self.cudnn_exhaustive_search, self.ws_nbytes_limit = cudnn_exhaustive_search, ws_nbytes_limit

    Accuracy = brew.accuracy
    AddWeightDecay = brew.add_weight_decay
    AveragePool = brew.average_pool
    Concat = DepthConcat = brew.concat
    Conv = brew.conv
    ConvNd = brew.conv_nd
    ConvTranspose = brew.conv_transpose
    Dropout = brew.dropout
    FC = brew.fc
    GroupConv = brew.group_conv
    InstanceNorm = brew.instance_norm
    Iter = brew.iter
    LRN = brew.lrn
    MaxPool = brew.max_pool
    PRelu = brew.prelu
    Relu = brew.relu
    Softmax = brew.softmax
    SpatialBN = brew.spatial_bn
    SpatialGN = brew.spatial_gn
    Sum = brew.sum
    Transpose = brew.transpose
    VideoInput = brew.video_input

    @property
    def XavierInit(self) -> Fill:
        return "XavierFill", {}

    @property
    def MSRAInit(self) -> Fill:
        return "MSRAFill", {}

    @property
    def ZeroInit(self) -> Fill:
        return "ConstantFill", {}

    def ConstantInit(self, value: float) -> Fill:
        return "ConstantFill", {"value": value}

    @property
    def CPU(self) -> Any:
        return core.DeviceOption(caffe2_pb2.CPU)

    @property
    def GPU(self) -> Any:
        return core.DeviceOption(caffe2_pb2.CUDA)
