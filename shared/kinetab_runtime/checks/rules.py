from kinetab_runtime.checks import require
from kinetab_runtime.kernels.rules import (
    ADDRESS_COUNT,
    EFFECT,
    EXCLUSIVE,
    FLUENTS_OFFSET,
    GAIN,
    GROUP_COUNT,
    GROUPS_OFFSET,
    IMMEDIATE,
    INERTIA,
    INITIALISED,
    INSTANCE_COUNT,
    LABEL,
    MAX_BACKDATE_FRAMES,
    MAX_MARGIN,
    REASON,
    RULE_WORDS,
    RULES_OFFSET,
    SELECTOR,
    STATE_WORDS,
    TEST_COUNT,
    TEST_WORDS,
    TESTS_OFFSET,
    WEIGHT_RADIX,
)
from kinetab_runtime.kernels.timers import MAX_TIMER_OPERATION, WITHIN
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import LABEL_COUNT, ROLE_DECODER, SOURCE_WIDTH

ROLE = ROLE_DECODER


def _check_rules(table: I16, group: int) -> list[int]:
    """Check a group's rules, and return the largest offset that a test adds to each address."""
    max_offsets = [0] * table[group + ADDRESS_COUNT]
    rule = group + RULES_OFFSET
    end = rule + table[group + RULE_WORDS]
    weight_sum = 0
    while rule < end:
        weight_sum += abs(table[rule + GAIN] * WEIGHT_RADIX + table[rule + GAIN + 1])
        require(weight_sum < MAX_MARGIN and table[rule + TEST_COUNT] >= 0, "bad rules weight or TEST_COUNT")
        first_test = rule + TESTS_OFFSET
        rule = first_test + table[rule + TEST_COUNT] * TEST_WORDS
        for test in range(first_test, rule, TEST_WORDS):
            require(
                0 <= table[test] < len(max_offsets) and table[test + 1] >= 0 and table[test + 2] >= 0, "bad rules test"
            )
            max_offsets[table[test]] = max(max_offsets[table[test]], table[test + 1])
    require(rule == end, "bad rules RULE_WORDS")
    return max_offsets


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    require(table[GROUP_COUNT] > 0 and table[IMMEDIATE] in (0, 1), "bad rules GROUP_COUNT or IMMEDIATE")
    offset = GROUPS_OFFSET
    instance_count = min_address = state_words = 0
    member_sizes: list[int] = []  # the instance counts of the directly preceding EXCLUSIVE groups
    for _ in range(table[GROUP_COUNT]):
        group = offset
        require(0 <= table[group + LABEL] < table[LABEL_COUNT], "bad rules label index")
        require(
            table[group + RULE_WORDS] > 0 and 0 <= table[group + ADDRESS_COUNT] <= 256,
            "bad rules RULE_WORDS or ADDRESS_COUNT",
        )
        require(
            min(table[group + INSTANCE_COUNT], table[group + INERTIA], table[group + INERTIA + 1]) >= 0,
            "bad rules INSTANCE_COUNT or INERTIA",
        )
        max_offsets = _check_rules(table, group)
        gate, size = group + RULES_OFFSET, table[group + INSTANCE_COUNT]
        kind = table[gate + EFFECT]
        gate_words = TESTS_OFFSET + table[gate + TEST_COUNT] * TEST_WORDS
        require(
            0 <= kind <= MAX_TIMER_OPERATION
            and 0 <= table[gate + GAIN] <= min(MAX_BACKDATE_FRAMES, 16383 - max_rows)
            and (kind != INITIALISED or table[group + RULE_WORDS] > gate_words)
            and (kind != SELECTOR or member_sizes == [size] * table[gate + REASON]),
            "bad rules group kind or backdating",
        )
        member_sizes = member_sizes + [size] if kind == EXCLUSIVE else []
        state_words += size * (STATE_WORDS + max(kind - WITHIN, 0))
        offset += RULES_OFFSET + table[group + RULE_WORDS]
        for _ in range(table[group + INSTANCE_COUNT]):
            for index in range(len(max_offsets)):
                address = table[offset + 1 + index]
                require(address < 0 or address + max_offsets[index] < table[SOURCE_WIDTH], "bad rules address")
                min_address = min(min_address, address)
            offset += 1 + len(max_offsets)
            instance_count += 1
    require(
        offset == len(table) and -min_address <= FLUENTS_OFFSET + instance_count,
        "bad rules table length or fluent address",
    )
    return state_words, FLUENTS_OFFSET + instance_count, instance_count * max_rows
