from typing import Any, ClassVar

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer as _Messages
from google.protobuf.internal.containers import RepeatedScalarFieldContainer as _Values
from google.protobuf.message import Message

DESCRIPTOR: FileDescriptor
DeviceTypeProto: Any

PROTO_CPU: int
PROTO_CUDA: int
PROTO_MKLDNN: int
PROTO_OPENGL: int
PROTO_OPENCL: int
PROTO_IDEEP: int
PROTO_HIP: int
PROTO_FPGA: int
PROTO_ORT: int
PROTO_XLA: int
PROTO_MLC: int
PROTO_COMPILE_TIME_MAX_DEVICE_TYPES: int
CPU: int
CUDA: int
MKLDNN: int
OPENGL: int
OPENCL: int
IDEEP: int
HIP: int
FPGA: int
ORT: int
XLA: int
MLC: int
COMPILE_TIME_MAX_DEVICE_TYPES: int

class _Message(Message):
    def __init__(self, **fields: Any) -> None: ...

class DeviceOption(_Message):
    device_type: int
    device_id: int
    random_seed: int
    node_name: str
    numa_node_id: int
    extra_info: _Values[str]
    cuda_gpu_id: int

class TensorProto(_Message):
    class Segment(_Message):
        begin: int
        end: int

    DataType: ClassVar[Any]
    UNDEFINED: ClassVar[int]
    FLOAT: ClassVar[int]
    INT32: ClassVar[int]
    BYTE: ClassVar[int]
    STRING: ClassVar[int]
    BOOL: ClassVar[int]
    UINT8: ClassVar[int]
    INT8: ClassVar[int]
    UINT16: ClassVar[int]
    INT16: ClassVar[int]
    INT64: ClassVar[int]
    FLOAT16: ClassVar[int]
    DOUBLE: ClassVar[int]
    ZERO_COLLISION_HASH: ClassVar[int]
    REBATCHING_BUFFER: ClassVar[int]
    SerializationFormat: ClassVar[Any]
    FMT_PROTOBUF: ClassVar[int]
    FMT_BFLOAT16: ClassVar[int]
    dims: _Values[int]
    data_type: int
    float_data: _Values[float]
    int32_data: _Values[int]
    byte_data: bytes
    string_data: _Values[bytes]
    name: str
    device_detail: DeviceOption
    double_data: _Values[float]
    int64_data: _Values[int]
    segment: TensorProto.Segment
    raw_data: bytes
    data_format: int

class QTensorProto(_Message):
    dims: _Values[int]
    precision: int
    scale: float
    bias: float
    is_signed: bool
    data: _Values[int]
    name: str
    data_type: int
    scales: _Values[float]
    biases: _Values[float]
    axis: int
    is_multiparam: bool

class TensorShape(_Message):
    dims: _Values[int]
    data_type: int
    unknown_dims: _Values[int]
    unknown_shape: bool
    name: str

class TensorShapes(_Message):
    shapes: _Messages[TensorShape]

class TensorBoundShape(_Message):
    DimType: ClassVar[Any]
    UNKNOWN: ClassVar[int]
    CONSTANT: ClassVar[int]
    BATCH: ClassVar[int]
    BATCH_OF_FEATURE_MAX: ClassVar[int]
    BATCH_OF_FEATURE_MAX_DEFAULT: ClassVar[int]
    FEATURE_MAX: ClassVar[int]
    FEATURE_MAX_DEFAULT: ClassVar[int]
    shape: TensorShape
    dim_type: _Values[int]
    name: str
    shape_is_final: bool

class TensorBoundShapes(_Message):
    shapes: _Messages[TensorBoundShape]
    max_batch_size: int
    max_feature_len: int

class AOTConfig(_Message):
    max_batch_size: int
    max_seq_size: int
    in_batch_broadcast: bool
    onnxifi_blacklist_ops: str
    onnxifi_min_ops: int

class Argument(_Message):
    name: str
    f: float
    i: int
    s: bytes
    floats: _Values[float]
    ints: _Values[int]
    strings: _Values[bytes]
    n: NetDef
    nets: _Messages[NetDef]
    t: TensorProto
    tensors: _Messages[TensorProto]
    qtensors: _Messages[QTensorProto]

class OperatorDef(_Message):
    input: _Values[str]
    output: _Values[str]
    name: str
    type: str
    arg: _Messages[Argument]
    device_option: DeviceOption
    engine: str
    control_input: _Values[str]
    is_gradient_op: bool
    debug_info: str
    domain: str
    op_version: int

class MapFieldEntry(_Message):
    key: str
    val: str

class BackendOptions(_Message):
    backend_name: str
    option: _Messages[MapFieldEntry]

class PartitionInfo(_Message):
    name: str
    device_id: _Values[int]
    extra_info: str
    backend_options: _Messages[BackendOptions]

class NetDef(_Message):
    name: str
    op: _Messages[OperatorDef]
    type: str
    num_workers: int
    device_option: DeviceOption
    arg: _Messages[Argument]
    external_input: _Values[str]
    external_output: _Values[str]
    partition_info: _Messages[PartitionInfo]

class ExecutionStep(_Message):
    name: str
    substep: _Messages[ExecutionStep]
    network: _Values[str]
    num_iter: int
    criteria_network: str
    concurrent_substeps: bool
    report_net: str
    report_interval: int
    should_stop_blob: str
    only_once: bool
    run_every_ms: int
    create_workspace: bool
    num_concurrent_instances: int

class PlanDef(_Message):
    name: str
    network: _Messages[NetDef]
    execution_step: _Messages[ExecutionStep]

class TensorProtos(_Message):
    protos: _Messages[TensorProto]

class BlobProto(_Message):
    name: str
    type: str
    tensor: TensorProto
    content: bytes
    qtensor: QTensorProto
    content_num_chunks: int
    content_chunk_id: int
    record_count: int

class DBReaderProto(_Message):
    name: str
    source: str
    db_type: str
    key: str
    num_shards: int
    shard_id: int
    position: int
    serial: int
    unsorted_key: bytes

class BlobSerializationOptions(_Message):
    FloatFormat: ClassVar[Any]
    FLOAT_DEFAULT: ClassVar[int]
    FLOAT_PROTOBUF: ClassVar[int]
    FLOAT_BFLOAT16: ClassVar[int]
    blob_name_regex: str
    chunk_size: int
    float_format: int

class SerializationOptions(_Message):
    options: _Messages[BlobSerializationOptions]
