"""The package, and the version of it, whose API arrayort follows."""

package_name = "onnxruntime"
__version__ = "1.32.0"
