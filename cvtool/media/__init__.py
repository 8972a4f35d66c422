"""Bytes to pixels and back: images and videos."""
