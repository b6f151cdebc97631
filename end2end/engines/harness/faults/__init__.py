"""Interrupts Lakeward's changes, and judges what is left."""
