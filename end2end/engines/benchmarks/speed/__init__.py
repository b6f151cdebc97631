"""Lakeward and its peers, side by side on the same tables."""
