"""The constants of the serial protocol (docs/protocol.md). Board builds replace them with literals."""

PROTOCOL_VERSION = 1

# Framing
FRAME_START = 0x06
FRAME_END = 0x0C
ESCAPE = 0x0B
MAX_CONTROL_BYTE = 0x0D  # bytes up to this value are escaped: the REPL's control keys, line ends and the three above
ESCAPE_MASK = 0x40
WHITENING_MASK = 0xD0  # makes the bytes that need an escape rare in tables and samples
FRAME_OVERHEAD = 7  # bytes of kind, sequence number and checksum
MAX_REQUEST_BYTES = 236  # after encoding; the smallest receive buffer of a MicroPython port holds 239 bytes
READ_CHUNK_BYTES = 512  # in a reply to MODEL or TAUGHT
SEQUENCE_MASK = 0xFFFF
SESSION_TIMEOUT_MS = 10000

# Requests
HELLO = 1
GOODBYE = 2
UPLOAD = 3
WRITE = 4
COMMIT = 5
REPLAY = 6
SAMPLES = 7
SKIP = 8
LISTEN = 9
RECORD = 10
FETCH = 11
HEALTH = 12
TAUGHT = 13
MODEL = 14
LOG = 20

# The sensor check of COMMIT
CHECK_IF_SAMPLING = 0  # the sensors must suit the new model if the old one is receiving samples
CHECK_NEVER = 1
CHECK_ALWAYS = 2

# Replies
DONE = 0x80
FAILED = 0x81
STRANGER = 0x82  # there is no session, because the board restarted or the session timed out

# The operations of a LOG request
LOG_SYNCHRONISE = 0
LOG_READ = 1
LOG_CONFIGURE = 2
LOG_CLEAR = 3

# The event log's records. Kinds 1 to 3 are those of events.
LOG_BOARD_CLOCK = 4
LOG_HOST_CLOCK = 5
LOG_DROPPED = 6
LOG_SEGMENT_COUNT = 4
