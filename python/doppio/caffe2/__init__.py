"""The modules of `caffe2.python` and `caffe2.proto`."""

from doppio.caffe2._alias import install

__all__ = ["install"]
