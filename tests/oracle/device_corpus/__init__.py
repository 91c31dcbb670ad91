"""The cases of the device corpora, and the code that records TensorFlow's answers to them."""

# Imported before any module here: it quietens TensorFlow before TensorFlow loads.
import check_devices  # noqa: F401
