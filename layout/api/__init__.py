"""The public Simulator, inspect, table and diff, which tie the layers below together."""
