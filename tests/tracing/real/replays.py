"""The parts of a replay that these tests compare."""


def accounts(replay):
    return [step.account for step in replay.steps if step.account]


def effects(replay):
    steps = (step for step in replay.steps if step.op != "print")
    return [", ".join(f"{t.name} {t.effect}" for t in step.tensors) for step in steps]
