"""Watch a program, and record what each statement does to its tensors.

`script` runs it and tells where it is. `operators` hears what torch does meanwhile. When a
statement ends, `real` reads torch's structs again, `simulated` plays a simulator's events, and
`narration` turns what they saw into sentences. `Recorder` ties them together.
"""
