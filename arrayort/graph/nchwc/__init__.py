"""Turns the com.microsoft.nchwc nodes of a CNN that ONNX Runtime has optimised back into ordinary nodes.

A blocked tensor has the shape [N, C, H, W], with C padded to whole blocks, but lies in memory as [N, C / block, H, W,
block]. Here it becomes an ordinary tensor of that shape, so the padding stays until a ReorderOutput cuts it off.
"""
