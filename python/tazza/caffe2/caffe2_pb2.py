"""Caffe2's protobuf messages: NetDef, OperatorDef, Argument, TensorProto and the rest."""

from typing import TYPE_CHECKING, Any

try:
    from google.protobuf import descriptor_pool
    from google.protobuf.internal import builder
except ImportError as error:
    raise ImportError("tazza.caffe2 needs protobuf: pip install 'tazza[caffe2]'") from error

from ._fields import describe_file

# A pool of our own lets other copies of these messages, such as TensorBoard's, share the process.
DESCRIPTOR = descriptor_pool.DescriptorPool().AddSerializedFile(describe_file())
builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())

# CPU, CUDA and so on are short for PROTO_CPU and PROTO_CUDA.
globals().update(
    (value.name.removeprefix("PROTO_"), value.number)
    for value in DESCRIPTOR.enum_types_by_name["DeviceTypeProto"].values
)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
