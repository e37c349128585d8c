"""Causal inference with weighted Event Calculus rules: a two-state Viterbi recursion for each ground fluent.

A group holds the rules and the ground instances of one fluent. A test compares some bits of a word that is located at
an offset from one of the instance's addresses. A negative address refers to `work`, which holds two constants and the
truth values of all instances. Besides inertial fluents, a group can be a statically determined fluent, an instantaneous
event or a timer. Those are evaluated in table order, so each must follow the groups that it reads.

Scaling and overflow: a weight is two table words, high * WEIGHT_RADIX + low. An instance's margin saturates at
MAX_MARGIN = 2**28, and the absolute weights of a group sum to less than that, so no value reaches 2**30.
"""

from kinetab_runtime.kernels.events import emit_event, get_frame_end_ticks, get_status_offset
from kinetab_runtime.kernels.timers import HELD, WITHIN, update_timer
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import BEGIN, COMPLETE, END, MAX_SCORE, OWN, SOURCE_WIDTH, STATUS_LABEL, STATUS_SCORE

# `table`
GROUP_COUNT = OWN
IMMEDIATE = OWN + 1  # 1 if a frame's rules take effect in that frame, 0 if in the next
GROUPS_OFFSET = OWN + 2

# A group: this header, its gate and rules, then each instance's subject and addresses.
LABEL = 0
INSTANCE_COUNT = 1
ADDRESS_COUNT = 2
RULE_WORDS = 3
INERTIA = 4  # a weight of two words; for a timer, the window length in frames
RULES_OFFSET = 6
WEIGHT_RADIX = 1024

# A rule: this header, then its tests. The gate is the rule that must fire for an instance to exist.
EFFECT = 0
REASON = 1
GAIN = 2
TEST_COUNT = 4
TESTS_OFFSET = 5
TEST_WORDS = 4  # address index, offset, bit mask, expected bits

# The gate's GAIN is the number of frames by which the group's events are backdated, up to MAX_BACKDATE_FRAMES.
MAX_BACKDATE_FRAMES = 8191
# The gate's EFFECT is the kind of its group. Kinds from HELD upward are the operations of timers.py.
INERTIAL = 0
INITIALISED = 1  # inertial; the instance also holds in any frame where the rule after the gate fires
EXCLUSIVE = 2  # one state of a chain; consecutive EXCLUSIVE groups are followed by a SELECTOR
STATIC = 3  # holds while any rule fires
INSTANT = 4  # emits a complete event in each frame where any rule fires
SELECTOR = 5  # the state "none" of a chain. The gate's REASON is the number of other states.
AUXILIARY = 6  # STATIC without events

CAN_START = 1
CAN_END = 2
MUST_START = 4
MUST_END = 8
MAX_MARGIN = 1 << 28

NO_REASON = 0
ENTITY_LEFT = 1
STREAM_ENDED = 2
FIRST_REASON = 3

# `state` has one record per instance. MARGIN is the score of holding minus that of not holding, plus MAX_MARGIN, so
# that the reset state means "does not hold".
MARGIN = 0
START_TICKS = 1
LAST_REASON = 2
STATE_WORDS = 3  # some timers have more
# For a state of an exclusive chain, MARGIN is its score minus the best score plus INERTIA, or 0 if that is negative.
# The best state has a value above MAX_MARGIN instead. A SELECTOR stores the best score minus its own, up to INERTIA.

# `work`
ALWAYS_FALSE = 0
ALWAYS_TRUE = 1
FLUENTS_OFFSET = 2

SCORE_SCALE_MARGIN = 2000  # the margin that scores 3/4 of MAX_SCORE


def _evaluate_rule(table: I16, work: I16, source: I16, row: int, rule: int, addresses: int) -> int:
    """Return 1 if every test of `rule` passes for the instance whose addresses are at `table[addresses]`."""
    fires = 1
    test = rule + TESTS_OFFSET
    for _test in range(table[rule + TEST_COUNT]):
        address = table[addresses + table[test]]
        word = work[-1 - address] if address < 0 else source[row + address + table[test + 1]]
        # A missing word is negative, and satisfies neither a test nor its negation.
        if word < 0 or (word & table[test + 2]) != table[test + 3]:
            fires = 0
            break
        test += TEST_WORDS
    return fires


def _find_firing_rule(table: I16, work: I16, source: I16, row: int, group: int, addresses: int) -> int:
    """Return the offset of the last rule that fires, or 0."""
    firing_rule = 0
    rule = group + RULES_OFFSET
    rule += TESTS_OFFSET + table[rule + TEST_COUNT] * TEST_WORDS
    while rule < group + RULES_OFFSET + table[group + RULE_WORDS]:
        if _evaluate_rule(table, work, source, row, rule, addresses) != 0:
            firing_rule = rule
        rule += TESTS_OFFSET + table[rule + TEST_COUNT] * TEST_WORDS
    return firing_rule


def _select_state(state: I32, record: int, member_count: int, stride: int, inertia: int) -> None:
    """Find the best state of the chain whose SELECTOR has `record`, and normalise the scores. Ties go to "none"."""
    none_score = inertia - state[record + MARGIN]
    best_score = none_score
    second_score = 0 - MAX_MARGIN
    best_record = record
    for member in range(member_count):
        member_record = record - (member_count - member) * stride
        second_score = max(second_score, min(best_score, state[member_record + MARGIN]))
        if state[member_record + MARGIN] > best_score:
            best_score = state[member_record + MARGIN]
            best_record = member_record
    for member in range(member_count):
        member_record = record - (member_count - member) * stride
        if member_record == best_record:
            state[member_record + MARGIN] = MAX_MARGIN + 1 + min(best_score - second_score, MAX_MARGIN - 1)
        else:
            state[member_record + MARGIN] = max(state[member_record + MARGIN] - best_score + inertia, 0)
            state[member_record + LAST_REASON] = NO_REASON
    state[record + MARGIN] = min(best_score - none_score, inertia)


def _advance_instance(
    table: I16, state: I32, work: I16, source: I16, row: int, group: int, addresses: int, record: int
) -> None:
    effects = 0
    gain = 0
    start_reason = NO_REASON
    end_reason = NO_REASON
    rule = group + RULES_OFFSET
    rule += TESTS_OFFSET + table[rule + TEST_COUNT] * TEST_WORDS
    while rule < group + RULES_OFFSET + table[group + RULE_WORDS]:
        if _evaluate_rule(table, work, source, row, rule, addresses) != 0:
            effects |= table[rule + EFFECT]
            gain += table[rule + GAIN] * WEIGHT_RADIX + table[rule + GAIN + 1]
            # Rules are sorted by increasing strength, so the strongest firing rule is the reason.
            if (table[rule + EFFECT] & (CAN_START | MUST_START)) != 0:
                start_reason = table[rule + REASON]
            else:
                end_reason = table[rule + REASON]
        rule += TESTS_OFFSET + table[rule + TEST_COUNT] * TEST_WORDS
    margin = state[record + MARGIN] - MAX_MARGIN
    inertia = table[group + INERTIA] * WEIGHT_RADIX + table[group + INERTIA + 1]
    if table[group + RULES_OFFSET + EFFECT] == EXCLUSIVE:
        margin = min(state[record + MARGIN], inertia) + gain - MAX_MARGIN
        end_reason = start_reason
    elif (effects & (MUST_START | MUST_END)) != 0:
        margin = MAX_MARGIN if (effects & MUST_START) != 0 else 0 - MAX_MARGIN
    else:
        if (effects & CAN_START) != 0:
            margin = max(margin, 0 - inertia)
        if (effects & CAN_END) != 0:
            margin = min(margin, inertia)
        if abs(margin) < MAX_MARGIN:
            margin = max(0 - MAX_MARGIN, min(MAX_MARGIN, margin + gain))
    state[record + MARGIN] = margin + MAX_MARGIN
    state[record + LAST_REASON] = start_reason if margin > 0 else end_reason


def _compute_score(stored_margin: int) -> int:
    margin = min(max(stored_margin - MAX_MARGIN, 0), 1000 * SCORE_SCALE_MARGIN)
    return MAX_SCORE - (MAX_SCORE // 2 * SCORE_SCALE_MARGIN) // (margin + SCORE_SCALE_MARGIN)


def _emit_change(
    table: I16, state: I32, work: I16, bus: I32, label: int, subject: int, record: int, fluent: int, now: int
) -> None:
    """Publish whether a fluent holds in `work` and in the layer's status, and emit an event if that has changed."""
    holds = 1 if state[record + MARGIN] > MAX_MARGIN else 0
    if holds != work[fluent]:
        work[fluent] = holds
        if holds != 0:
            state[record + START_TICKS] = now
        kind = BEGIN if holds != 0 else END
        score = _compute_score(state[record + MARGIN])
        start_ticks = state[record + START_TICKS]
        emit_event(table, bus, kind, label, start_ticks, now, score, state[record + LAST_REASON], subject)
    if holds != 0:
        status = get_status_offset(table)
        if bus[status + STATUS_LABEL] == 0:
            bus[status + STATUS_LABEL] = label + 1
            bus[status + STATUS_SCORE] = _compute_score(state[record + MARGIN])


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    work[ALWAYS_TRUE] = 1
    status = get_status_offset(table)
    # Each frame takes two sweeps: one updates the margins, and the other emits the changes and evaluates the groups
    # without inertia. Every rule therefore reads the other fluents at the same time point.
    for sweep in range(2 * abs(count)):
        frame = sweep >> 1
        row = frame * table[SOURCE_WIDTH]
        emitting = (sweep & 1) ^ table[IMMEDIATE] ^ 1
        if emitting != 0:
            bus[status + STATUS_LABEL] = 0
            bus[status + STATUS_SCORE] = 0
        offset = GROUPS_OFFSET
        fluent = FLUENTS_OFFSET
        record = 0
        for _group in range(table[GROUP_COUNT]):
            group = offset
            gate = group + RULES_OFFSET
            kind = table[gate + EFFECT]
            label = table[group + LABEL]
            frames_ago = count - frame + table[gate + GAIN] if count > 0 else 0 - frame
            now = get_frame_end_ticks(table, bus, frames_ago)
            inertia = table[group + INERTIA] * WEIGHT_RADIX + table[group + INERTIA + 1]
            record_words = STATE_WORDS + max(kind - WITHIN, 0)
            offset = gate + table[group + RULE_WORDS]
            for _instance in range(table[group + INSTANCE_COUNT]):
                if count < 0 or _evaluate_rule(table, work, source, row, gate, offset + 1) == 0:
                    if kind < INSTANT:
                        state[record + MARGIN] = 0
                        state[record + LAST_REASON] = STREAM_ENDED if count < 0 else ENTITY_LEFT
                    else:
                        work[fluent] = 0
                        for word in range(record, record + record_words):
                            state[word] = 0
                elif emitting == 0:
                    if kind < STATIC:
                        _advance_instance(table, state, work, source, row, group, offset + 1, record)
                    elif kind == SELECTOR:
                        stride = table[group + INSTANCE_COUNT] * STATE_WORDS
                        _select_state(state, record, table[gate + REASON], stride, inertia)
                elif kind >= STATIC:
                    rule = _find_firing_rule(table, work, source, row, group, offset + 1)
                    fires = min(rule, 1)
                    reason = table[rule + REASON] if fires != 0 else NO_REASON
                    if kind >= HELD:
                        timer_value = update_timer(state, record, kind, fires, inertia, 0)
                        work[fluent] = max(timer_value, 0)
                    elif kind == STATIC:
                        state[record + MARGIN] = 2 * MAX_MARGIN * fires
                        state[record + LAST_REASON] = reason
                    else:
                        work[fluent] = fires
                        if kind == INSTANT and fires != 0:
                            end = get_frame_end_ticks(table, bus, frames_ago - 1)
                            emit_event(table, bus, COMPLETE, label, now, end, MAX_SCORE, reason, table[offset])
                elif kind == INITIALISED:
                    rule = gate + TESTS_OFFSET + table[gate + TEST_COUNT] * TEST_WORDS
                    if _evaluate_rule(table, work, source, row, rule, offset + 1) != 0:
                        state[record + MARGIN] = 2 * MAX_MARGIN
                        state[record + LAST_REASON] = NO_REASON
                if emitting != 0 and kind < INSTANT:
                    _emit_change(table, state, work, bus, label, table[offset], record, fluent, now)
                offset += 1 + table[group + ADDRESS_COUNT]
                fluent += 1
                record += record_words
    return 0
