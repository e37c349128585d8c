"""Word offsets in stage tables and on the bus. Board builds replace these names with integer literals."""

MISSING = -32768
# The tick counter wraps at 2**29, so the sum of two timestamps is a small integer on a 32-bit board.
CLOCK_MASK = (1 << 29) - 1
MAX_SCORE = 1000

# Stage roles. Each module in `checks` declares one as ROLE.
ROLE_FRONT_END = 0  # reads samples and writes one frame per HOP samples
ROLE_TRANSFORM = 1  # writes one output row per input row
ROLE_DECODER = 2  # reads rows and emits events

# The table header. The loader writes these words, so kernels and checks can trust them.
SOURCE_AT = 0  # offset of the first value in `source`; nonzero only for a front end
SOURCE_WIDTH = 1
TARGET_AT = 2  # first column to write in `target`; nonzero only for a front end
TARGET_WIDTH = 3  # not yet set when the stage's check runs
HOP = 4  # samples per frame, for a front end
LAYER_INDEX = 5
LABEL_COUNT = 6
FRAME_TICKS = 7
OWN = 8  # offset of the first word that is specific to the stage kind

# The bus holds a header, one status record per layer, and the event queue of the current step.
NOW = 0  # tick count at the end of the current step
EVENT_COUNT = 1
QUEUE_OFFSET = 2  # this word holds the offset of the event queue
STATUS_OFFSET = 3  # the first status record starts at this word

STATUS_LABEL = 0  # index + 1 of the current state or of the gesture in progress; 0 for none
STATUS_SCORE = 1
STATUS_PROGRESS = 2  # progress of the current gesture, from 0 to MAX_SCORE
STATUS_REPETITIONS = 2  # in a states layer that counts: the repetitions so far in the current state
STATUS_CLIP_LABEL = 3  # after a flush: index + 1 of the gesture that best matches the input since the previous flush
STATUS_WORDS = 4

EVENT_KIND = 0
EVENT_LAYER = 1
EVENT_LABEL = 2
EVENT_START = 3
EVENT_END = 4
EVENT_SCORE = 5
EVENT_REASON = 6  # index of the feature, template or rule that caused the event
EVENT_SUBJECT = 7  # the entities that a rule's fluent refers to; otherwise 0
EVENT_REPETITIONS = 7  # in an END event of a states layer that counts
EVENT_WORDS = 8

# Values of EVENT_KIND
BEGIN = 1  # a state or fluent has started; EVENT_START is final
END = 2  # a state or fluent has ended; EVENT_END is final
COMPLETE = 3  # a gesture was recognised; EVENT_START and EVENT_END are both final
