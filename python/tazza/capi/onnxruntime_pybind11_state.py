"""ONNX Runtime's names for Tazza's exceptions. One that has no match catches every refusal."""

from tazza import Error, InvalidArgument, InvalidModel, NoSuchFile, Unsupported

EngineError = EPFail = Fail = RuntimeException = Error
InvalidGraph = InvalidProtobuf = NoModel = InvalidModel
NotImplemented = Unsupported

__all__ = [
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoModel",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]
