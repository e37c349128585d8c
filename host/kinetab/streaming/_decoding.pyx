"""The conversion of event records to events. A model that changes state often spends much of its time here."""

from kinetab_runtime import layout

cdef int BEGIN = layout.BEGIN, END = layout.END
cdef long long CLOCK_MASK = layout.CLOCK_MASK
cdef double MAX_SCORE = layout.MAX_SCORE


cdef class RecordDecoder:
    """`layers` has one `LayerNames` per layer. `tick` is the clock's unit in seconds, as a `Fraction`."""

    cdef object event_type
    cdef tuple layers
    cdef double origin, tick_numerator, tick_denominator
    cdef dict ongoing_events  # by layer, label and subject

    def __init__(self, event_type, layers, tick, origin):
        self.event_type = event_type
        self.layers = tuple(map(tuple, layers))
        self.origin = origin
        self.tick_numerator, self.tick_denominator = tick.as_integer_ratio()
        self.ongoing_events = {}

    cdef double convert_to_seconds(self, long long wrapped_ticks, long long decided_ticks):
        cdef long long ticks = max(0, decided_ticks - ((decided_ticks - wrapped_ticks) & CLOCK_MASK))
        return self.origin + ticks * self.tick_numerator / self.tick_denominator

    def decode(self, record):
        cdef long long kind, layer_index, label, start_ticks, end_ticks, score, subject, decided_ticks
        cdef dict reasons, subjects
        kind, layer_index, label, start_ticks, end_ticks, score, reason_index, subject, decided_ticks = record[:]
        layer_name, labels, reasons, subjects, has_end_reasons, has_counts = self.layers[layer_index]
        count = None
        if has_counts:
            count, subject = subject, 0  # the two share a word
        key = subject << 24 | label << 8 | layer_index
        begin = self.ongoing_events.pop(key, None) if kind == END else None

        # Setting the slots directly takes half the time of calling `__init__`.
        event = object.__new__(self.event_type)
        event.layer = layer_name
        event.end = self.convert_to_seconds(end_ticks, decided_ticks)
        event.ongoing = kind == BEGIN
        event.count = count
        if begin is not None:
            event.start, event.label, event.score = begin.start, begin.label, begin.score
            event.decided, event.reason = begin.decided, begin.reason
            event.end_reason = reasons.get(reason_index, "") if has_end_reasons else ""
            return event
        entities = subjects.get(subject)
        event.start = self.convert_to_seconds(start_ticks, decided_ticks)
        event.label = f"{labels[label]}({entities})" if entities else labels[label]
        event.score = score / MAX_SCORE
        event.decided = self.convert_to_seconds(decided_ticks, decided_ticks)
        event.reason = reasons.get(reason_index, "")
        event.end_reason = ""
        if kind == BEGIN:
            self.ongoing_events[key] = event
        return event
