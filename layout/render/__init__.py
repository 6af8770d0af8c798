"""Snapshots, field tables and replays as text, JSON, HTML and declarations."""
