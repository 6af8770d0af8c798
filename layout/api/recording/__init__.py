"""Run a script, and add what each of its statements does to a timeline."""
