"""The messages of Caffe2's files, as a table from which protobuf descriptors are built.

A field is `name:type:number`. A type ends in `*` if repeated, `+` if repeated and packed, or `!` if
required, and `=` gives a default. An enumeration lists names that count up from 0, or from `=`.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2

ENUMS = {
    "DeviceTypeProto": """PROTO_CPU PROTO_CUDA PROTO_MKLDNN PROTO_OPENGL PROTO_OPENCL PROTO_IDEEP
        PROTO_HIP PROTO_FPGA PROTO_ORT PROTO_XLA PROTO_MLC PROTO_COMPILE_TIME_MAX_DEVICE_TYPES""",
    "TensorProto.DataType": """UNDEFINED FLOAT INT32 BYTE STRING BOOL UINT8 INT8 UINT16 INT16 INT64
        FLOAT16=12 DOUBLE ZERO_COLLISION_HASH REBATCHING_BUFFER""",
    "TensorProto.SerializationFormat": "FMT_PROTOBUF FMT_BFLOAT16",
    "BlobSerializationOptions.FloatFormat": "FLOAT_DEFAULT FLOAT_PROTOBUF FLOAT_BFLOAT16",
}

MESSAGES = {
    "TensorProto": """dims:int64*:1 data_type:TensorProto.DataType:2=FLOAT float_data:float+:3
        int32_data:int32+:4 byte_data:bytes:5 string_data:bytes*:6 name:string:7
        device_detail:DeviceOption:8 double_data:double+:9 int64_data:int64+:10
        segment:TensorProto.Segment:11 raw_data:bytes:13 data_format:uint32:15""",
    "TensorProto.Segment": "begin:int64!:1 end:int64!:2",
    "TensorProtos": "protos:TensorProto*:1",
    "QTensorProto": """dims:int64*:1 precision:int32!:2 scale:double!:3 bias:double!:4
        is_signed:bool!:5 data:int32+:6 name:string:7 data_type:TensorProto.DataType:8=INT32
        scales:double*:9 biases:double*:10 axis:int32:11 is_multiparam:bool:12""",
    "TensorShape": """dims:int64*:1 data_type:TensorProto.DataType:2=FLOAT unknown_dims:int32*:3
        unknown_shape:bool:4 name:string:5""",
    "TensorShapes": "shapes:TensorShape*:1",
    "Argument": """name:string:1 f:float:2 i:int64:3 s:bytes:4 floats:float*:5 ints:int64*:6
        strings:bytes*:7 n:NetDef:8 nets:NetDef*:9 t:TensorProto:10 tensors:TensorProto*:11
        qtensors:QTensorProto*:12""",
    "DeviceOption": """device_type:int32:1 device_id:int32:2 random_seed:uint32:3 node_name:string:4
        numa_node_id:int32:5 extra_info:string*:6""",
    "OperatorDef": """input:string*:1 output:string*:2 name:string:3 type:string:4 arg:Argument*:5
        device_option:DeviceOption:6 engine:string:7 control_input:string*:8 is_gradient_op:bool:9
        debug_info:string:10 domain:string:11 op_version:int64:12""",
    "MapFieldEntry": "key:string!:1 val:string!:2",
    "BackendOptions": "backend_name:string!:1 option:MapFieldEntry*:2",
    "PartitionInfo": """name:string!:1 device_id:int32*:2 extra_info:string:3
        backend_options:BackendOptions*:4""",
    "NetDef": """name:string:1 op:OperatorDef*:2 type:string:3 num_workers:int32:4
        device_option:DeviceOption:5 arg:Argument*:6 external_input:string*:7
        external_output:string*:8 partition_info:PartitionInfo*:9""",
    "ExecutionStep": """name:string:1 substep:ExecutionStep*:2 network:string*:3 num_iter:int64:4
        criteria_network:string:5 concurrent_substeps:bool:6 report_net:string:7
        report_interval:int32:8 should_stop_blob:string:9 only_once:bool:10 run_every_ms:int64:11
        create_workspace:bool:12 num_concurrent_instances:int32:13""",
    "PlanDef": "name:string:1 network:NetDef*:2 execution_step:ExecutionStep*:3",
    "BlobProto": """name:string:1 type:string:2 tensor:TensorProto:3 content:bytes:4
        qtensor:QTensorProto:5 content_num_chunks:int32:6 content_chunk_id:int32:7""",
    "DBReaderProto": "name:string:1 source:string:2 db_type:string:3 key:string:4",
    "BlobSerializationOptions": """blob_name_regex:string:1 chunk_size:int64:2
        float_format:BlobSerializationOptions.FloatFormat:3""",
    "SerializationOptions": "options:BlobSerializationOptions*:1",
    "BlobsMap": "key:string!:1 value:string*:2",
    "NetsMap": "key:string!:1 value:NetDef!:2",
    "MetaNetDef": "blobs:BlobsMap*:1 nets:NetsMap*:2",
}

_Field = descriptor_pb2.FieldDescriptorProto
_LABELS = {"*": _Field.LABEL_REPEATED, "+": _Field.LABEL_REPEATED, "!": _Field.LABEL_REQUIRED}


def _add_field(message: Any, entry: str) -> None:
    name, kind, rest = entry.split(":")
    number, _, default = rest.partition("=")
    label = _LABELS.get(kind[-1], _Field.LABEL_OPTIONAL)
    field = message.field.add(name=name, number=int(number), label=label)
    if kind.endswith("+"):
        field.options.packed = True
    if default:
        field.default_value = default
    kind = kind.rstrip("*+!")
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if kind in ENUMS else _Field.TYPE_MESSAGE
        field.type_name = f".caffe2.{kind}"


def describe_file() -> bytes:
    """A serialised FileDescriptorProto of all the messages."""
    file = descriptor_pb2.FileDescriptorProto(name="caffe2/proto/caffe2.proto", package="caffe2")
    holders: dict[str, Any] = {"": file}
    for path, entries in MESSAGES.items():
        outer, _, name = path.rpartition(".")
        siblings = holders[outer].nested_type if outer else file.message_type
        holders[path] = siblings.add(name=name)
        for entry in entries.split():
            _add_field(holders[path], entry)
    for path, entries in ENUMS.items():
        outer, _, name = path.rpartition(".")
        values = holders[outer].enum_type.add(name=name).value
        for entry in entries.split():
            name, _, number = entry.partition("=")
            following = values[-1].number + 1 if values else 0
            values.add(name=name, number=int(number or following))
    return bytes(file.SerializeToString())
