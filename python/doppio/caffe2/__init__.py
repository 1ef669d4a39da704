"""The modules of Caffe2's Python interface."""
