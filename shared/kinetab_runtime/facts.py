"""Lets an application assert the facts that compiled rules read, and identify the entities of their events."""

from typing import Any

from kinetab_runtime.layout import EVENT_SUBJECT, OWN, SOURCE_AT
from kinetab_runtime.recognizer import Recognizer

# The `facts` stage's table: the number of entity slots, then for each arity from 0 to 4 the offset and the length of
# its records. Its data has one line per input, with tabs between the name, arity, word, bit mask, whether it is static
# (has no time argument), and for a numeric input the comparison (-1 for at most, 1 for above) and the threshold.
ENTITY_COUNT = OWN
RECORDS_OFFSET = OWN + 1
MAX_ARITY = 4
PRESENCE_INPUT = "presentAt(X,T)"

# The states of an entity slot.
FREE = 0
OCCUPIED = 1
LEAVING = 2


class Facts:
    """For each time point: `put` what is true, then `step`. An entity is any value but None, such as a number.

    Nothing is allocated after construction.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        self.recognizer = recognizer
        stages = [stage for layer in recognizer.image.layers for stage in layer.stages if stage.kind == "facts"]
        if not stages:
            raise ValueError("this model takes no facts")
        self._table = stages[0].table
        self._entities: list[Any] = [None] * self._table[ENTITY_COUNT]
        self._slot_states = bytearray(len(self._entities))
        self.inputs: dict[str, list[tuple[int, ...]]] = {}
        self._static_masks = [[0] * self._table[RECORDS_OFFSET + 2 * arity + 1] for arity in range(MAX_ARITY + 1)]
        for line in str(stages[0].data, "utf-8").split("\n"):
            if line:
                fields = line.split("\t")
                arity, word, mask, is_static, _comparison, _threshold = numbers = tuple(
                    [int(field) for field in fields[1:]]
                )
                self.inputs.setdefault(fields[0], []).append(numbers)
                self._static_masks[arity][word] |= mask * is_static

    def enter(self, entity: Any) -> None:
        """Mark `entity` as present from this time point on. `put` does so for each new entity."""
        self._assign_slot(entity)

    def leave(self, entity: Any) -> None:
        """Mark `entity` as absent from this time point on. Its fluents end, and the next `step` frees its slot."""
        for slot in range(len(self._entities)):
            if self._slot_states[slot] == OCCUPIED and self._entities[slot] == entity:
                self._slot_states[slot] = LEAVING
                self._clear_inputs(slot)

    def put(self, name: str, x: Any = None, y: Any = None, z: Any = None, x4: Any = None, value: int = 0) -> None:
        """Assert an input of these entities. A timed input holds until `step`, and a static one until they leave."""
        if name not in self.inputs:
            raise ValueError("the rules have no input " + name)
        entity_count = index = 0
        for position in range(MAX_ARITY):
            entity = x if position == 0 else y if position == 1 else z if position == 2 else x4
            if entity is not None:
                index = index * len(self._entities) + self._assign_slot(entity)
                entity_count += 1
        block = self.recognizer.block
        for arity, word, mask, _is_static, comparison, threshold in self.inputs[name]:
            if entity_count != arity:
                raise ValueError("wrong number of entities for " + name)
            offset = self._get_record_offset(arity, index) + word
            if comparison == 0 or (value > threshold) == (comparison > 0):
                block[offset] |= mask
            else:
                block[offset] &= ~mask

    def step(self) -> int:
        """End the time point, and return the number of events, which `recognizer.event` and `entity` read."""
        event_count = self.recognizer.step()
        self._clear_inputs(-1)
        for slot in range(len(self._entities)):
            if self._slot_states[slot] == LEAVING:
                self._slot_states[slot] = FREE
        return event_count

    def entity(self, event: int, position: int) -> Any:
        """Return argument `position` of the fluent of event index `event`. Call it before the next `put`."""
        subject = self.recognizer.event(event, EVENT_SUBJECT)
        for _ in range(position):
            subject = max(subject - 1, 0) // len(self._entities)
        return self._entities[(subject - 1) % len(self._entities)] if subject else None

    def _get_record_offset(self, arity: int, index: int) -> int:
        table = self._table
        return table[SOURCE_AT] + table[RECORDS_OFFSET + 2 * arity] + index * table[RECORDS_OFFSET + 2 * arity + 1]

    def _assign_slot(self, entity: Any) -> int:
        free_slot = -1
        for slot in range(len(self._entities)):
            if self._slot_states[slot] == OCCUPIED and self._entities[slot] == entity:
                return slot
            if self._slot_states[slot] == FREE and free_slot < 0:
                free_slot = slot
        if free_slot < 0:
            raise ValueError("more entities at once than the rules were compiled for")
        self._entities[free_slot] = entity
        self._slot_states[free_slot] = OCCUPIED
        if PRESENCE_INPUT in self.inputs:
            self.put(PRESENCE_INPUT, entity)
        return free_slot

    def _clear_inputs(self, slot: int) -> None:
        """Clear every input of the entity in `slot` or, if `slot` is -1, every input that is not static."""
        block = self.recognizer.block
        slot_count = len(self._entities)
        record_count = 1
        for arity in range(MAX_ARITY + 1):
            static_masks = self._static_masks[arity]
            for index in range(record_count if static_masks else 0):
                remaining_index = index
                has_entity = False
                for _ in range(arity if slot >= 0 else 0):
                    has_entity = has_entity or remaining_index % slot_count == slot
                    remaining_index //= slot_count
                offset = self._get_record_offset(arity, index)
                for word in range(len(static_masks) if has_entity or slot < 0 else 0):
                    block[offset + word] &= 0 if has_entity else static_masks[word]
            record_count *= slot_count
