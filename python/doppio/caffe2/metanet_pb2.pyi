from google.protobuf.descriptor import FileDescriptor
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer as _Messages
from google.protobuf.internal.containers import RepeatedScalarFieldContainer as _Values

from doppio.caffe2.caffe2_pb2 import AOTConfig, NetDef, PlanDef, TensorBoundShapes, _Message

DESCRIPTOR: FileDescriptor

class ModelInfo(_Message):
    project: str
    modelClass: str
    version: str
    predictorType: str
    modelId: str

class BlobsMap(_Message):
    key: str
    value: _Values[str]

class NetsMap(_Message):
    key: str
    value: NetDef

class PlansMap(_Message):
    key: str
    value: PlanDef

class StringMap(_Message):
    key: str
    value: str

class MetaNetDef(_Message):
    blobs: _Messages[BlobsMap]
    nets: _Messages[NetsMap]
    modelInfo: ModelInfo
    plans: _Messages[PlansMap]
    applicationSpecificInfo: _Messages[StringMap]
    blobsOrder: _Values[str]
    preLoadBlobs: _Values[str]
    tensorBoundShapes: TensorBoundShapes
    requestOnlyEmbeddings: _Values[str]
    aotConfig: AOTConfig
