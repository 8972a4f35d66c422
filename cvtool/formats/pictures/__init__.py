"""Formats that are images or videos."""
