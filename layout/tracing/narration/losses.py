"""Sentences about the names that a statement took away, and what was freed."""

from __future__ import annotations

from layout.tracing.narration.phrases import Phrases, Sentences, grouped, size, verb


class Losses(Phrases):
    def unnamed(self) -> Sentences:
        """Tell of the tensors that lost a name and live on.

        Only a tensor's last name is worth a word, unless the statement deleted the name. That a
        function's variables go when it returns needs none.
        """
        setting, lost = self.effects.setting, []
        said = (*setting.mentioned, *setting.assigned)
        for tensor in self.effects.dropped:
            is_here = not tensor.scope or (tensor.depth, tensor.scope) == setting.function
            if tensor.effect != "unnamed" or not is_here:
                continue
            other = next(self.names.names_of(tensor.block), None)
            if other is None:
                lost.append(tensor)
            elif tensor.key in said and not self.names.named(tensor.key):
                yield f"The name {tensor.name} is gone, but {self.call(other)} holds its tensor."
        lost = [group[0] for group in grouped(lost, lambda tensor: tensor.block)]
        if not lost:
            return
        views = (t for t in self.names.users_of(lost[0].storage) if t.base == lost[0].block)
        if len(lost) > 1:
            why = "live on without a name: something else holds them"
        elif view := self.other(views, lost[0], "block"):
            why = f"lives on without a name, as the base of {view}"
        elif lost[0].requires_grad or any(t.grad_fn for t in self.effects.bound):
            why = "lives on without a name: something else holds it, such as autograd's graph"
        else:
            why = "lives on without a name: something else holds it"
        yield f"{self.some(lost)} {why}."

    def freed(self) -> Sentences:
        ended = set(self.effects.seen.ended)
        tensors = [group[0] for group in grouped(self.effects.freed, lambda t: t.block)]
        storages = [group[0] for group in grouped(tensors, lambda t: t.storage)]
        gone = [tensor for tensor in storages if tensor.storage in ended]
        if tensors:
            text, whose = (
                f"{self.some(tensors)} {verb(tensors)} freed",
                verb(tensors, "its", "their"),
            )
            if len(gone) == 1:
                whose = whose if len(storages) == 1 else "a"
                text += f", and so is {whose} storage of {size(gone[0])}"
            elif gone:
                text += f", and so are {len(gone)} storages"
            elif len(storages) > 1:
                text += ", but their storages live on"
            elif alive := tensors[0].storage:
                user = self.other(self.names.users_of(alive), tensors[0], "block")
                text += f", but {whose} storage lives on: {user or 'something else'} uses it"
            yield f"{text}."
        told = {tensor.storage for tensor in gone}
        if released := [t for t in self.effects.released if t.storage not in told]:
            what = verb(released, "storage that {} had is", "storages that {} had are")
            yield f"The {what.format(self.some(released))} freed."
